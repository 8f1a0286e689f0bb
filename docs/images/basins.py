"""Draws the README's picture: `python docs/images/basins.py`."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import qrdjax as qj

figure = Figure((12.6, 4.7), layout="constrained")
square, triangle, cut = figure.subplots(1, 3, gridspec_kw={"wspace": 0.06})

hunt = qj.games.coordination(2, 0, actions=[["hare", "stag"]] * 2)
qj.plots.basin_map(hunt, qj.QRD(1), ax=square)
square.set_title("Two players, replicator dynamics")

standards = qj.Game.one_population([[4, 0, 3.2], [3.3, 4, 0], [0, 3, 3.8]], actions=[list("ABC")])
qj.plots.basin_map(standards, qj.QRD(1), ax=triangle)
triangle.set_title("One population, three conventions")

large = qj.Game.common_interest(np.random.default_rng(30).uniform(size=(8, 8)))
qj.plots.basin_slice(large, qj.QRD(0), x=(0, 0), y=(1, 2), ax=cut)
cut.set_title("A slice of an 8×8 game, gradient ascent")

for ax, columns in ((square, 2), (triangle, 2), (cut, 3)):
    ax.set_title(ax.get_title(), pad=10)
    below = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15), "ncols": columns}
    ax.legend(frameon=False, fontsize="small", columnspacing=1.2, handlelength=1.4, **below)

drawn = io.BytesIO()
figure.savefig(drawn, dpi=140, bbox_inches="tight")
small = Image.open(drawn).convert("RGB").quantize(128, dither=Image.Dither.NONE)
small.save(Path(__file__).with_suffix(".png"), optimize=True)
