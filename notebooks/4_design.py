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
# # Designing a game by gradient
#
# Two firms choose among four technologies. The last is the best, but a firm that tries it alone
# loses money. What is the least subsidy that makes them learn to use it?

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import qrdjax as qj

on_cpu = jax.default_backend() == "cpu"
STARTS, STEP_STARTS = (100_000, 4096) if on_cpu else (2_000_000, 100_000)

names = ["coal", "gas", "wind", "fusion"]
game = qj.games.risky_diagonal([2, 3, 3.5, 6], 2, actions=[names] * 2)
dynamics, best = qj.QRD(1), [[0, 0, 0, 1]] * 2
before = qj.basins(game, dynamics, starts=STARTS)
before

# %% [markdown]
# ## Which subsidy helps?
#
# A subsidy changes incentives, and is not counted as welfare. It works only by moving the borders
# between the basins. Plain automatic differentiation cannot see that, and would give 0 here.
# `qj.apoa` has a derivative that does.

# %%
def build(subsidy):
    return game.with_transfers([subsidy, subsidy]), dynamics


apoa = lambda subsidy: qj.apoa(*build(subsidy), starts=STARTS)
slopes = jax.grad(apoa)(np.zeros(4))
dict(zip(names, np.round(slopes.tolist(), 3).tolist(), strict=True))

# %% [markdown]
# We can check the slope for fusion against the curve itself.

# %%
amounts = np.linspace(-0.4, 1.2, 17)
curve = [apoa(np.array([0, 0, 0, amount])) for amount in amounts]

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(amounts, curve, "o", label="APoA")
ax.plot(amounts[:10], before.apoa + slopes[3] * amounts[:10], label="Tangent, from jax.grad")
ax.set(xlabel="Subsidy for fusion", ylabel="APoA")
ax.legend();

# %% [markdown]
# `qj.sensitivity` gives the derivative in every payoff and transfer at once, with standard errors.

# %%
qj.sensitivity(game, dynamics, starts=STARTS).plot();

# %% [markdown]
# ## Let an optimiser choose
#
# We ask for the subsidies and taxes of least Euclidean norm under which 90% of starts end at
# fusion.

# %%
found = qj.search(
    build,
    np.zeros(4),
    objective=qj.basin_share,
    profile=best,
    maximise=True,
    target=0.9,
    budget=4,
    steps=60,
    starts=STEP_STARTS,
)
found

# %%
after = qj.basins(*build(found.parameters), starts=STARTS, seed=1)

figure, axes = plt.subplots(1, 3, figsize=(14, 3.8), layout="constrained")
qj.plots.search_history(found, ax=axes[0])
axes[1].bar(names, found.parameters)
axes[1].axhline(0, color="grey", linewidth=0.8)
axes[1].set(ylabel="Subsidy")
qj.plots.shares({"before": before, "after": after}, ax=axes[2])
print(f"APoA falls from {before.apoa:.3f} to {after.apoa:.3f}")

# %% [markdown]
# The search taxes the rivals as well as paying for fusion. Its result is scored on new starts, so
# the figure is not flattered by luck. `build` can be any JAX function: tolls, payoffs or q itself.
