# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %%
# If qrdjax is missing, set SOURCE to a git URL ("git+https://…") or to the path of a wheel.
SOURCE = ""

import importlib.metadata
import importlib.util
import subprocess
import sys

if importlib.util.find_spec("qrdjax") is None:
    if not SOURCE:
        raise RuntimeError("qrdjax is not installed: set SOURCE above, and run this cell again")
    # Pinning keeps this machine's JAX, which is built for its accelerator.
    names = filter(importlib.util.find_spec, ["jax", "jaxlib"])
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in names]
    command = [sys.executable, "-m", "pip", "install", "-q", SOURCE, "ipywidgets", *pins]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(done.stderr)
    importlib.invalidate_caches()

# %% [markdown]
# # Where does learning end up?
#
# Two hunters can share a stag, if both go after it, or each can catch a hare alone. Both choices
# are equilibria, and the stag is better for everyone. Which one do they learn?

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np
from ipywidgets import FloatSlider, interact

import qrdjax as qj

on_cpu = jax.default_backend() == "cpu"
STARTS, CELLS = (1_000_000, 48) if on_cpu else (20_000_000, 96)


def stag_hunt(stag, hare):
    """`stag` is each hunter's share of the stag. A hare is worth `hare` whatever the other does."""
    return qj.Game.symmetric([[stag, 0], [hare, hare]], actions=[["stag", "hare"]] * 2)


game = stag_hunt(stag=5, hare=3)
qj.equilibria.summary(game)

# %% [markdown]
# The price of anarchy (PoA) judges a game by its worst equilibrium, and the price of stability
# (PoS) by its best. Neither says which one is likely. So we follow the replicator dynamics,
# `qj.QRD(1)`, from many random starts.

# %%
result = qj.basins(game, qj.QRD(1), starts=STARTS)
result

# %% [markdown]
# The average price of anarchy (APoA) is the best welfare over the welfare that learning reaches on
# average. Each share is the area of a basin in this map. The open dot is the mixed equilibrium.

# %%
qj.plots.basin_map(result, cells=CELLS);

# %% [markdown]
# ## Change the game, and the rule
#
# q = 0 is projected gradient ascent, and q = 1 is the replicator equation. A larger q makes rare
# actions slower to grow, which bends the border between the basins. The first move of q to 0,
# between 0 and 1, or above 1 takes a few seconds to compile.

# %%
slider = lambda value, low, high: FloatSlider(value, min=low, max=high, continuous_update=False)


@interact(q=slider(1, 0, 4), stag=slider(5, 4, 10), hare=slider(3, 0.5, 3.9))
def show(q, stag, hare):
    result = qj.basins(stag_hunt(stag, hare), qj.QRD(q), starts=50_000)
    ax = qj.plots.basin_map(result, cells=CELLS)
    ax.set_title(f"q = {q:g}: APoA is {result.apoa:.3f}")
    plt.show()

# %% [markdown]
# ## More than two actions
#
# With five conventions there is no picture of the whole, but shares and slices still tell the
# story. Two rules run here on the same starts, so their difference has a small error.

# %%
conventions = qj.games.diagonal(np.arange(1, 6), actions=[list("ABCDE")] * 2)
rules = {"replicator": qj.QRD(1), "gradient": qj.QRD(0)}
comparison = qj.compare(conventions, rules, starts=STARTS // 10)
comparison

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
qj.plots.shares(comparison, ax=left)
qj.plots.basin_slice(conventions, qj.QRD(1), x=(0, "C"), y=(1, "D"), cells=CELLS, ax=right);

# %% [markdown]
# Gradient ascent finds the best convention more often. The notebook `2_paper` shows when it does,
# and when it does not. To try a game of your own, use `qj.Game.bimatrix(A, B)` or
# `qj.load_game(path)`.
