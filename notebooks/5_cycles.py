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
# # Cycles, chaos and optimism
#
# Learning need not end anywhere. In rock, paper, scissors, the replicator dynamics go round for
# ever, and qrdjax says so instead of making up a limit.

# %%
import jax
import matplotlib.pyplot as plt
import numpy as np

import qrdjax as qj

on_cpu = jax.default_backend() == "cpu"
STARTS, STEP_SIZES = (1000, 600) if on_cpu else (10_000, 3000)

game, start = qj.games.rock_paper_scissors(), ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5])
qj.basins(game, qj.QRD(1), starts=STARTS)

# %% [markdown]
# ## The flow conserves, and the algorithm spirals out
#
# The flow keeps its KL divergence from the equilibrium. Multiplicative weights (MWU) is its version
# in rounds, and gains a little divergence in each. The optimistic rule counts the latest payoffs
# twice, and loses a little.

# %%
centre, steps, step = [np.ones(3) / 3] * 2, 3000, 0.1
rounds = np.arange(0, steps + 1, 5)
rules = {"MWU": qj.learners.MWU(step), "Optimistic MWU": qj.learners.OptimisticMWU(step)}
runs = {name: qj.learn(game, rule, steps, start, history=rounds) for name, rule in rules.items()}
paths = {"Replicator flow": qj.trajectory(game, qj.QRD(1), start, step * rounds)}
paths |= {name: run.history.last for name, run in runs.items()}

corners = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
figure, axes = plt.subplots(1, 4, figsize=(15, 3.6), layout="constrained")
for index, (name, path) in enumerate(paths.items()):
    ax, colour = axes[index], f"C{index}"
    ax.fill(*corners.T, fill=False)
    ax.plot(*(np.asarray(path[0]) @ corners).T, color=colour, linewidth=0.7)
    ax.set(title=name, aspect=1)
    ax.axis("off")
    axes[3].semilogy(rounds, qj.cycles.kl_divergence(centre, path), color=colour, label=name)
axes[3].set(xlabel="Round", ylabel="KL divergence from the equilibrium")
axes[3].legend();

# %% [markdown]
# ## Averages converge all the same
#
# MWU has low regret, so its average play nears the equilibrium while its current play flies apart.
# With optimism, the current play converges too.

# %%
figure, axes = plt.subplots(1, 2, figsize=(12, 3.8), layout="constrained", sharey=True)
for ax, (name, run) in zip(axes, runs.items(), strict=True):
    qj.plots.gap_history(run, ax=ax).set_title(name)
runs["MWU"]

# %% [markdown]
# ## Chaos
#
# Drivers choose between two roads, and learn by MWU. With small steps they settle. With large ones
# the traffic doubles its period again and again, and then turns chaotic: the Lyapunov exponent is
# above 0.

# %%
roads, sizes = qj.games.two_links([0.25, 0.35]), np.linspace(10, 60, STEP_SIZES)
diagram = qj.cycles.bifurcation(lambda size: (roads, qj.learners.MWU(size)), sizes, [[0.3, 0.7]])

figure, (top, bottom) = plt.subplots(2, figsize=(9, 6), layout="constrained", sharex=True)
qj.plots.bifurcation(diagram, parameter="", ax=top)
bottom.plot(sizes, diagram.exponents, linewidth=0.8)
bottom.axhline(0, color="grey", linestyle=":")
bottom.set(xlabel="Step size", ylabel="Lyapunov exponent", ylim=(-1, 0.7));

# %% [markdown]
# ## Step size also selects equilibria
#
# Learners go through the same classifier as flows. In a coordination game, a larger step changes
# which equilibrium wins.

# %%
stag_hunt = qj.Game.symmetric([[5, 0], [3, 3]], actions=[["stag", "hare"]] * 2)
rules = {f"MWU({size})": qj.learners.MWU(size) for size in (0.05, 0.5, 5)}
qj.compare(stag_hunt, rules, starts=20 * STARTS)
