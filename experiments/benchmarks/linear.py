"""LinSEM-TS, against a plain scan and against its authors' program."""

from functools import partial

import numpy as np

import jaxcb
from jaxcb.environments import LinearSEM

from .timing import least_cpu_seconds, section

RUNS, HORIZON = 256, 1000
# A row is a node's bias and then its weights. Each model has its noise's variance, and the CPU
# seconds a round of bvarici/causal-bandits-linear-sem, which were measured on another core.
_LAYERS = np.array(
    [
        [-0.26, 0, 0, 0, 0, 0],
        [-0.92, 0, 0, 0, 0, 0],
        [-0.49, -0.37, 0.82, 0, 0, 0],
        [-0.33, -0.31, -0.78, 0, 0, 0],
        [0.55, 0, 0, -0.7, -0.66, 0],
    ]
)
_PARALLEL = np.array(
    [
        [
            [0.28, 0, 0, 0, 0],
            [-0.76, -0.99, 0, 0, 0],
            [0.36, 0, 0.76, 0, 0],
            [0.67, 0.85, 0.96, 0.42, 0],
        ],
        [
            [-0.97, 0, 0, 0, 0],
            [-0.6, 0.28, 0, 0, 0],
            [-0.27, 0, 0.42, 0, 0],
            [-0.56, -0.29, -0.68, -0.85, 0],
        ],
    ]
)
MODELS = {
    "layers-2x2": (_LAYERS, -_LAYERS, 1.0, 0.00123),
    "parallel-4": (*_PARALLEL, 0.5, 0.000975),
}


@section("ns a round", 'On `backend="scan"`', "The authors'", "Times their rate", cores=1)
def linear():
    """`linsem-ts` on one core, in CPU time: 16 actions and 256 runs."""

    def measure(alone, intervened, variance, theirs):
        arrays = alone[:, 1:], alone[:, 0], intervened[:, 1:], intervened[:, 0]
        env = LinearSEM(*arrays, intervenable=range(4), noise_std=variance**0.5)
        policy = jaxcb.make_policy("linsem-ts", scale=variance**0.5)
        play = partial(jaxcb.simulate, policy, env, horizon=HORIZON, runs=RUNS, curve_points=1)
        times = least_cpu_seconds(*(partial(play, backend=each) for each in ("auto", "scan")))
        ours, scan = (each / (RUNS * HORIZON) for each in times)
        return [*(f"{1e9 * each:,.0f}" for each in (ours, scan, theirs)), f"{theirs / ours:,.0f}"]

    for name, model in MODELS.items():
        yield name, partial(measure, *model)
