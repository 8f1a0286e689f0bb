site_name: qrdjax
site_description: Where learning in a game ends up, how often, and at what cost in welfare.
site_dir: build/manual
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
validation: {anchors: warn, omitted_files: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/api/exports.py]
            filters: ["!^_"]
            merge_init_into_class: true
            heading_level: 2
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            separate_signature: true
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - Tutorial: index.md
  - How to:
      - Build a game: games.md
      - Load a game: game-files.md
      - Measure basins: basins.md
      - Choose dynamics: dynamics.md
      - Choose starts: starts.md
      - Find equilibria: equilibria.md
      - Take gradients: gradients.md
      - Search over games: search.md
      - Run sweeps: sweeps.md
      - Learn in rounds: learning.md
      - Study cycles and chaos: cycles.md
      - Classify and solve games: solvers.md
      - Plot: plots.md
      - Use the command line: command-line.md
      - Reproduce the paper: paper.md
  - Background:
      - Mathematics: mathematics.md
      - Exact 2×2 theory: theory.md
      - Limits: limits.md
      - Performance: performance.md
      - Architecture: architecture.md
  - API:
      - qrdjax: api/core.md
      - games: api/games.md
      - dynamics: api/dynamics.md
      - starts: api/starts.md
      - equilibria: api/equilibria.md
      - learners: api/learners.md
      - cycles: api/cycles.md
      - classes: api/classes.md
      - theory: api/theory.md
      - plots: api/plots.md
