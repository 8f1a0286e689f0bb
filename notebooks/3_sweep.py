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
# # A sweep over many games
#
# A sweep runs a whole family of games through one compiled program, and returns one table. It uses
# every core, or every GPU. In Colab, choose a GPU under *Runtime → Change runtime type*.

# %%
import tempfile
import time

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import qrdjax as qj

on_cpu = jax.default_backend() == "cpu"
POINTS, STARTS, RANDOM_GAMES = (25, 4000, 3000) if on_cpu else (100, 20_000, 200_000)
jax.devices()

# %% [markdown]
# ## A family of your own
#
# Two firms choose a standard. The old one is safe. The new one pays `prize` if both adopt it, and
# loses `loss` if only one does. An adapter earns a little with anyone.

# %%
def standards(prize, loss):
    A = jnp.array([[3, 2, 2], [2, 3.5, 2], [-loss, 1, prize]])
    return qj.Game.symmetric(A, actions=[["old", "adapter", "new"]] * 2)


grid = {"prize": np.linspace(3.6, 10, POINTS), "loss": np.linspace(0, 6, POINTS)}
folder = tempfile.mkdtemp()  # use a lasting folder for real work

began = time.perf_counter()
table = qj.sweep(standards, qj.QRD(1), grid, starts=STARTS, shares=True, out=folder)
print(f"{len(table) * STARTS:,} starts in {time.perf_counter() - began:.0f} s, with compilation")
table[["prize", "loss", "apoa", "apoa_stderr", "share[new, new]"]].head()

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.2), layout="constrained")
qj.plots.apoa_surface(table, "prize", "loss", ax=left)
qj.plots.shares_along(table[table.loss == table.loss.max()], "prize", ax=right)
right.set_title("At the greatest loss");

# %% [markdown]
# A larger prize draws more starts to the new standard, but it also raises the cost of missing it.
#
# ## Safe to interrupt
#
# With `out=`, parts are written as they finish. The same call then computes only what is missing,
# which is now nothing. pandas and DuckDB read the folder directly.

# %%
qj.sweep(standards, qj.QRD(1), grid, starts=STARTS, shares=True, out=folder)
assert qj.load_sweep(folder).apoa.equals(table.apoa)

# %% [markdown]
# ## Thousands of random games
#
# How much better than the worst case does learning do in a typical game of common interest?

# %%
games = qj.sweep("common_interest", qj.QRD(1), {"m": 3}, count=RANDOM_GAMES, pure_poa=True)
several = games[games.pure_poa > 1]

figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
ax.scatter(several.pure_poa, several.apoa, s=5, alpha=0.4, linewidths=0)
ax.set(xlabel="Price of anarchy, over pure equilibria", ylabel="APoA")
several[["pure_poa", "apoa"]].describe(percentiles=[0.5, 0.99]).round(3)

# %% [markdown]
# A bad equilibrium tends to have a small basin, so APoA stays low where the price of anarchy is
# high.
#
# ## Payoffs from an experiment
#
# Measured payoffs have errors, and those usually matter far more than the sampling of starts.

# %%
means = [[3, 2, 2], [2, 3.5, 2], [-2, 1, 6]]
found = qj.resample_payoffs(means, 0.2, qj.QRD(1), game=qj.Game.symmetric, count=500)
found.intervals.round(3)

# %% [markdown]
# On a cluster, put the family in a TOML file and run `qrdjax sweep spec.toml --out DIR`. The
# manual's page on sweeps has the format and a Slurm script.
