"""Writes each part of the paper, and computes the data that parts share only once."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas

from ..plots._files import save
from . import claims, exact, exact_figures, experiment_figures, experiments, report
from .experiments import Effort

_EXACT: dict[str, Callable[[], pandas.DataFrame]] = {
    "figure1": lambda: exact.invariants(0),
    "figure2": lambda: exact.separatrices([0]),
    "figure3": exact.gradient_descent_surface,
    "figure5": lambda: exact.manifolds(0),
    "figure6": lambda: exact.separatrices(exact.STACKED_BETAS),
    "figure7": exact.identical_interest_manifolds,
    "figure8": lambda: exact.invariants(-4),
    "figure9": lambda: exact.manifolds(-4),
}
_EXPERIMENTS = {
    "figure4": experiments.diagonal,
    "risky": experiments.risky,
    "convergence": experiments.convergence,
}
DRAWINGS = {
    "figure1": exact_figures.invariants,
    "figure2": exact_figures.separatrices,
    "figure3": exact_figures.gradient_descent_surface,
    "figure4": experiment_figures.diagonal,
    "figure5": exact_figures.manifolds,
    "figure6": exact_figures.separatrices_by_beta,
    "figure7": exact_figures.identical_interest,
    "figure8": exact_figures.invariants,
    "figure9": exact_figures.manifolds,
    "risky": experiment_figures.risky,
}


class Reproduction:
    def __init__(self, out: Path, effort: Effort):
        self.out, self.effort = out, effort
        self._data: dict[str, pandas.DataFrame] = {}

    def data(self, name: str, progress: Any = False) -> pandas.DataFrame:
        if name not in self._data:
            is_exact = name in _EXACT
            found = _EXACT[name]() if is_exact else _EXPERIMENTS[name](self.effort, progress)
            self._data[name] = found
        return self._data[name]

    def write(self, part: str, progress: Any = False) -> str:
        """Writes one part's files, and says what they are."""
        if part == "report":
            return self._report(progress)
        if part == "table1":
            table = experiments.table1(self.data("figure4", progress))
            table.to_csv(self.out / "table1.csv", index=False)
            return f"table1.csv: {experiments.LAW}"
        data = self.data(part, progress)
        data.to_csv(self.out / f"{part}.csv", index=False)
        save(DRAWINGS[part](data), self.out / f"{part}.png")
        return f"{part}.png, {part}.csv"

    def _report(self, progress: Any) -> str:
        diagonal = self.data("figure4", progress)
        findings = [
            claims.convergence(self.data("convergence", progress)),
            claims.ranking(),
            claims.bound(),
            claims.curvature(),
            claims.monotonicity(self.data("figure6")),
            claims.nesting(self.data("figure7")),
            claims.typical_apoa(diagonal),
            claims.descent_leads(diagonal),
            claims.reversal(self.data("risky", progress)),
        ]
        text = report.markdown(findings, experiments.table1(diagonal), self.effort)
        (self.out / "report.md").write_text(text, encoding="utf-8")
        verdicts = (f"  {finding.name}: {report.VERDICTS[finding.held]}" for finding in findings)
        return "\n".join(["report.md", *verdicts])
