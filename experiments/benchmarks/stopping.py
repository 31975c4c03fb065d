"""The policies that stop, against a plain scan and against their authors' program."""

import warnings
from functools import partial

import numpy as np

import jaxcb

from .timing import least_cpu_seconds, section

RUNS, CAP = 2048, 10**6
# Marginals, means and delta, and each policy's CPU seconds a round in
# ban-epfl/BAI-with-Post-Action-Context, which were measured on another core.
INSTANCES = {
    "dependent-4x3": (
        [[0.5, 0.3, 0.2], [0.2, 0.5, 0.3], [0.3, 0.2, 0.5], [0.4, 0.4, 0.2]],
        [[3.0, 1.0, 2.0], [0.5, 2.0, 0.0], [1.0, 0.0, 1.2], [0.0, 0.5, 1.0]],
        0.1,
        {"track-and-stop": 0.000358, "nsts": 0.000368},
    ),
    "separator-4x3": (
        [[0.7, 0.2, 0.1], [0.4, 0.45, 0.15], [0.15, 0.25, 0.6], [0.2, 0.6, 0.2]],
        [[2.0, 0.8, 0.0]] * 4,
        0.01,
        {"track-and-stop": 0.000328, "nsts": 0.000522, "sts": 0.018},
    ),
}


@section("ns a round", 'On `backend="scan"`', "The authors'", "Times their rate", cores=1)
def stopping():
    """One core's CPU time for each round that is played before a stop, over 2,048 runs."""

    def measure(policy, env, theirs):
        play = partial(jaxcb.simulate, policy, env, horizon=CAP, runs=RUNS, curve_points=1)
        works = [partial(play, backend=each) for each in ("auto", "scan")]
        # At the authors' scale, track-and-stop has no guarantee.
        with warnings.catch_warnings(action="ignore", category=jaxcb.GuaranteeWarning):
            rounds = [work().stopping_time.sum() for work in works]
            ours, scan = np.divide(least_cpu_seconds(*works), rounds)
        return [*(f"{1e9 * each:,.0f}" for each in (ours, scan, theirs)), f"{theirs / ours:,.0f}"]

    for instance, (marginals, means, delta, rates) in INSTANCES.items():
        env = jaxcb.TabularEnvironment(marginals, means, "gaussian:std=1")
        for name, theirs in rates.items():
            policy = jaxcb.make_policy(name, delta=delta, scale=2)
            yield f"{name}/{instance}", partial(measure, policy, env, theirs)
