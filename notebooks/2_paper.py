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
# # Beating the price of anarchy
#
# This follows Sakos, Leonardos, Stavroulakis, Overman, Panageas and Piliouras, *Beating Price of
# Anarchy and Gradient Descent without Regret in Potential Games*, ICLR 2024. `qrdjax reproduce
# --out paper` draws all its figures at full size.
#
# Every symmetric 2×2 coordination game has the orbits of some Γ(w, β), whose matrix is [[1, 0], [β,
# w]]. The second action pays more. It is also the safer one if α = w/(w + 1 − β) is above ½.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import qrdjax as qj

on_cpu = jax.default_backend() == "cpu"
SIZES, GAMES = ([2, 3, 4, 6, 8, 10], 40) if on_cpu else (list(range(2, 21)), 100)
safe, risky = qj.games.coordination(2, 0), qj.games.coordination(2, -4)

# %% [markdown]
# ## The border between the basins
#
# The q-replicator dynamics conserve a quantity, and the border is one of its level curves. So the
# basins are known exactly. Below each curve, both players learn the better action.

# %%
figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for ax, game, title in zip(axes, [safe, risky], ["Γ(2, 0): safe", "Γ(2, −4): risky"], strict=True):
    for q in (0, 1, 2, 10):
        row, column = qj.theory.stable_manifold(game, q)
        share = qj.theory.shares(game, q)[1]
        ax.plot(row[:, 0], column[:, 0], label=f"q = {q}: {share:.1%} do well")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect=1, title=title)
    ax.set(xlabel="Player 1: probability of action 1", ylabel="Player 2: probability of action 1")
    ax.legend()

# %% [markdown]
# Gradient descent (q = 0) beats the replicator (q = 1) if and only if the better action is also the
# safer one. That is Theorem 4.6. A simulation agrees with the exact value:

# %%
result = qj.basins(safe, qj.QRD(1), starts=1_000_000)
print(f"simulated {result.apoa:.4f} ± {result.apoa_stderr:.4f}")
print(f"exact     {qj.theory.apoa(safe, 1):.4f}")

# %% [markdown]
# ## A bound where the price of anarchy has none
#
# The price of anarchy of Γ(w, β) grows without bound in w. Theorem 4.8 says that gradient descent's
# average stays under 2 while α ≥ ½.

# %%
w = np.geomspace(1.01, 1000, 200)
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for alpha in (0.5, 0.6, 0.7, 0.8):
    beta = w + 1 - w / alpha
    ax.semilogx(w[beta < 1], qj.theory.gradient_descent_apoa(w[beta < 1], beta[beta < 1]))
ax.legend([f"α = {alpha}" for alpha in (0.5, 0.6, 0.7, 0.8)], loc=(0.76, 0.58))
ax.axhline(2, color="grey", linestyle=":")
ax.set(xlabel="w", ylabel="APoA of gradient descent");

# %% [markdown]
# ## Larger games
#
# The paper's experiment draws diagonal games with m actions. It does not state their law: here the
# payoffs are uniform below m, and the last one is m.

# %%
rules = [qj.QRD(0), qj.QRD(1)]
table = qj.sweep("diagonal", rules, {"m": SIZES}, count=GAMES, starts=1000)
qj.plots.apoa_along(table, "m")
table.pivot_table("apoa", "m", "q", aggfunc=["mean", "max"]).round(3)

# %% [markdown]
# Gradient descent is ahead at every size, and both stay far below 2. Risk can reverse that. Below,
# a player loses r if it tries any action but the first and the other does not match it.

# %%
grid = {"m": 5, "risk": [0, 0.5, 1, 2, 4, 7, 10], "risky": "all-but-first"}
table = qj.sweep("risky_diagonal", rules, grid, count=GAMES, starts=1000)
welfare = table.pivot_table("expected_welfare", ["risk", "draw"], "q")
lead = (welfare[0] - welfare[1]).groupby("risk")

figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.errorbar(grid["risk"], lead.mean(), 1.96 * lead.sem(), marker="o", capsize=3)
ax.axhline(0, color="grey", linestyle=":")
ax.set(xlabel="risk r", ylabel="Gradient descent's lead in welfare");
