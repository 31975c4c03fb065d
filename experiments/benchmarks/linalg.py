"""A user's policy that factorises a small matrix in every round, against a plain scan."""

import time
from functools import partial

import jax
import jax.numpy as jnp

import jaxcb

from .engine import random_table, ratio_cell
from .timing import least_cpu_seconds, seconds, section

_LEAST_SECONDS = 0.4


class LinearThompson(jaxcb.IndexPolicy):
    """Thompson sampling for a ridge regression of the reward on each action's marginals."""

    def init(self, task):
        return {"gram": jnp.eye(task.contexts), "moment": jnp.zeros(task.contexts)}

    def index(self, state, task, t, key):
        mean = jnp.linalg.solve(state["gram"], state["moment"])
        root = jnp.linalg.cholesky(jnp.linalg.inv(state["gram"]))
        return task.marginals @ (mean + root @ jax.random.normal(key, mean.shape))

    def update(self, state, task, choice, outcome):
        features = task.marginals[choice.action]
        return {
            "gram": state["gram"] + jnp.outer(features, features),
            "moment": state["moment"] + outcome.reward * features,
        }


@section("Back end", 'Against `backend="scan"`', "First call, extra s", cores=1)
def linalg():
    """Thompson sampling with an inverse, a solve and a Cholesky factor each round: 20 actions."""

    def measure(size, runs):
        env = random_table(20, size)
        play = partial(jaxcb.simulate, LinearThompson(), env, runs=runs, curve_points=1)
        horizon = 50
        play(horizon=horizon, backend="scan")
        first = seconds(partial(play, horizon=horizon), time.process_time)
        extra = first - seconds(partial(play, horizon=horizon), time.process_time)
        while seconds(partial(play, horizon=horizon, backend="scan")) < _LEAST_SECONDS:
            horizon *= 4
        times = least_cpu_seconds(
            *(partial(play, horizon=horizon, backend=each) for each in ("auto", "scan"))
        )
        return [play(horizon=1).backend, ratio_cell(*times, horizon * runs), f"{extra:.1f}"]

    for size, runs in ((2, 256), (3, 256), (6, 256), (10, 256), (16, 256), (6, 8), (6, 1), (16, 1)):
        yield f"{size}x{size}/{runs}", partial(measure, size, runs)
