"""Tunes UCB's delta by gradient on some environments, and checks it exactly on others.

python experiments/tune_delta.py [--out results]
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import jaxcb
from jaxcb.adversary import smoothed_regret
from jaxcb.policies import UCB

HORIZON, INSTANCES, ITERATIONS = 2000, 32, 60
USUAL_DELTA = 2 / HORIZON**2


def environments(seed: int) -> jaxcb.TabularEnvironment:
    return jaxcb.make_environment(
        "random-non-benign", actions=10, contexts=3, instances=INSTANCES, seed=seed
    )


def mean_smoothed(delta: jax.Array, batch: jaxcb.TabularEnvironment, key: jax.Array) -> jax.Array:
    def one(marginals: jax.Array, means: jax.Array, key: jax.Array) -> jax.Array:
        env = jaxcb.TabularEnvironment(marginals, means)
        return smoothed_regret(UCB(delta), env, horizon=HORIZON, key=key)

    return jax.vmap(one)(batch.marginals, batch.means, jax.random.split(key, INSTANCES)).mean()


def tune(batch: jaxcb.TabularEnvironment) -> float:
    """Descend on the logit of delta, briefly: near 1, the smoothing misses runs that lock on."""
    slope = jax.jit(jax.grad(lambda logit, key: mean_smoothed(jax.nn.sigmoid(logit), batch, key)))
    optimizer = optax.chain(optax.clip(1.0), optax.adam(optax.linear_schedule(0.5, 0, ITERATIONS)))
    logit = jnp.log(USUAL_DELTA)
    state = optimizer.init(logit)
    for key in jax.random.split(jax.random.key(0), ITERATIONS):
        update, state = optimizer.update(slope(logit, key), state)
        logit += update
    return float(jax.nn.sigmoid(logit))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results"))
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)

    tuned, unseen = tune(environments(seed=0)), environments(seed=1)
    grid = np.geomspace(USUAL_DELTA, 0.9, 10)
    deltas = np.append(grid, tuned)
    exact = jaxcb.simulate(UCB(deltas), unseen, horizon=HORIZON, runs=64, shuffle_actions=True).mean
    gains = exact[0] - exact[-1]
    print(
        f"delta {USUAL_DELTA:.2g} -> {tuned:.2g}; exact regret on unseen environments "
        f"{exact[0].mean():.1f} -> {exact[-1].mean():.1f}, a gain of {gains.mean():.1f} ± "
        f"{gains.std(ddof=1) / INSTANCES**0.5:.1f}"
    )

    smoothed = jax.jit(lambda delta: mean_smoothed(delta, unseen, jax.random.key(1)))
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.plot(grid, exact[:-1].mean(1), "o-", mfc="none", label="Exact")
    ax.plot(grid, [smoothed(delta) for delta in grid], "s--", mfc="none", label="Smoothed")
    ax.plot(tuned, exact[-1].mean(), "k*", markersize=12, label="Exact, at the tuned delta")
    ax.set(xscale="log", xlabel="delta", ylabel="UCB's mean regret on unseen environments")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(folder / "tune-delta.png", dpi=110)


if __name__ == "__main__":
    main()
