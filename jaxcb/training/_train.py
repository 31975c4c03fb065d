"""Training on a prior over environments."""

import time
from collections.abc import Callable, Sequence
from typing import Unpack

import numpy as np
import optax

from .._core import checks
from .._core.contracts import Environment, Policy
from .._core.errors import InputError
from .._core.files import PathLike
from .._engine import RunOptions, RunSpec, Seed, seed_words
from ..policies._naming import as_policy
from ._descent import Descent, Setting, new_seed
from ._fitting import Fit, Measurement, Trained
from ._sources import Environments, Source, size_of, source_of

_USUAL_STEPS = {"gradient": 300, "differences": 60}
_CANDIDATES = 10
# Simulated rounds for each candidate and for the result, within limits on the runs.
_CHOOSING, _TESTING = (600_000, 256, 4096), (5_000_000, 1024, 32_768)
_MOST_INSTANCES_MEASURED = 4096


def train(
    policy: Policy | str,
    environments: Environments,
    *,
    horizon: int,
    seed: Seed = 0,
    fields: Sequence[str] | None = None,
    method: str = "auto",
    steps: int | None = None,
    runs: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    held_out: float = 0.25,
    progress: Callable[[int, int], None] | None = None,
    backend: str = "auto",
    checkpoint: PathLike | Callable[[Policy], object] | None = None,
    **options: Unpack[RunOptions],
) -> Trained:
    """Fit a policy's fields to have the least mean regret over some environments.

    Ten policies along the way, and the one given, are compared on the same runs. The latest that
    is not clearly worse than the best is then measured on new environments and runs.

    Args:
        policy: Where to start: a policy or its name.
        environments: One environment, a batch, an `adversary.Space`, or a function from a JAX key
            to an environment, which is quickest if it can be traced.
        horizon: The rounds in a run.
        seed: A whole number or a JAX key.
        fields: The fields to train. By default all that hold real numbers, or else the first that
            is None, such as `ucb`'s `delta`. Each stays in the range that the policy allows.
        method: `"gradient"` descends `expected_regret`. `"differences"` compares nearby policies
            on the same draws, and suits a few fields. `"auto"` is the gradient where it is valid.
        steps: By default 300 of the gradient, or 60 of differences.
        runs: The runs in a step, spread over up to 32 environments. By default 128 to 512.
        optimizer: An optax optimiser, in place of Adam. It moves one vector: an array in units of
            its first size, and a single number on a logarithmic scale. Its `value` is the regret.
        held_out: The share of a batch to keep for the measurement, rounded down.
        progress: Called with the steps done and the total.
        backend: What plays every simulation, as in `simulate`: the differences, the comparisons
            and the measurement. A gradient is always taken through `"scan"`, on the same device.
        checkpoint: A file in which to keep the best policy so far, for `load_policy`, or a function
            to call with that policy.
        options: `ties`, `shuffle_actions`, `batch_size` and the like, as in `simulate`.

    Raises:
        TrainingInterrupted: On Ctrl-C or SIGTERM, with the best policy so far as its `trained`.

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        trained = jaxcb.training.train("ucb:delta=0.01", env, horizon=100, steps=5)
        print(trained.policy, trained.regret)
        ```
    """
    started, policy = time.perf_counter(), as_policy(policy)
    rng = np.random.default_rng(np.asarray(seed_words(seed)))
    for_source, for_steps, for_judging = rng.spawn(3)
    source = source_of(environments, held_out, for_source)
    setting = Setting(RunSpec(horizon, **options), backend)
    _require_shared(setting.spec)
    prior = _Prior(source, setting, for_judging)
    descent = Descent(policy, prior.choosing, setting, for_steps, fields=fields, method=method)
    total = _USUAL_STEPS[descent.method] if steps is None else checks.whole_number("steps", steps)
    shape = descent.step_shape(runs)
    descent.start(optimizer, total)

    def on_step() -> None:
        if progress is not None:
            progress(descent.budget.done, total)

    return Fit(policy, descent, prior, started).run(_CANDIDATES, shape, checkpoint, on_step)


class _Prior:
    """The goal of least mean regret."""

    tolerance, changes = 3.0, 0

    def __init__(self, source: Source, setting: Setting, rng: np.random.Generator) -> None:
        self._source, self._setting, self.is_sample = source, setting, source.holds_out
        self.choosing = _measuring(source.for_choosing, setting.horizon, *_CHOOSING)
        self._testing = _measuring(source.for_testing, setting.horizon, *_TESTING)
        self._choosing_seed, self._testing_seed = new_seed(rng), new_seed(rng)

    def draw(self, policy: Policy, count: int, step: int | None) -> tuple[Environment, np.ndarray]:
        return self._source.for_step(count), np.full(count, 1 / count)

    def admit(self, policy: Policy, is_brief: bool) -> None:
        """The environments are the same for every policy."""

    def regret(self, policy: Policy) -> np.ndarray:
        return self._setting.play(policy, *self.choosing, self._choosing_seed).regret

    def measure(self, policy: Policy, initial: Policy, is_stopped: bool) -> Measurement:
        (envs, runs), seed = self._testing, self._testing_seed
        results = (
            self._setting.play(one, envs, runs, seed, points=100) for one in (policy, initial)
        )
        return Measurement(envs, self.is_sample, *results)


def _require_shared(spec: RunSpec) -> None:
    """Training draws instances in its own order, which an array beside them would not follow."""
    if len(checks.shape_of(spec.told_marginals)) > 2:
        raise InputError(
            "told_marginals must be one [A, Z] table for all the environments of a training. To "
            "tell each its own, pass environments.replace(told_marginals=...)"
        )
    if checks.shape_of(spec.optimum):
        raise InputError("optimum must be one number for all the environments of a training")


def _measuring(
    take: Callable[[int], Environment], horizon: int, rounds: int, least: int, most: int
) -> tuple[Environment, int]:
    """Environments, and the runs of each, that come to about so many rounds."""
    runs = int(np.clip(rounds // horizon, least, most))
    envs = take(min(runs // 2, _MOST_INSTANCES_MEASURED))
    return envs, max(2, runs // size_of(envs))
