"""Training against the adversary, over a growing pool of the environments that it finds."""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Unpack

import numpy as np
import optax

from .._core import checks
from .._core.contracts import Environment, Policy
from .._core.errors import InputError
from .._core.files import PathLike
from .._core.stacks import stack
from .._engine import Result, RunOptions, RunSpec, Seed, seed_words
from ..adversary import Found, SearchInterrupted, Space, search
from ..adversary._objective import require_fitting
from ..policies._naming import as_policy
from ._descent import Descent, Setting, new_seed
from ._fitting import Fit, Measurement, Trained

_USUAL_STEPS = {"gradient": 40, "differences": 15}
_RANDOM_MEMBERS = 8
_STEPS_TO_A_WEIGHING = 5
_WEIGHING_RUNS, _CHOOSING_RUNS = 64, 256
# An environment's share of a step falls by e when it costs this much less than the worst.
_SOFTNESS = 0.1
_LAST_EFFORT = 4
_SECONDS_AFTER_A_STOP = 2


def harden(
    policy: Policy | str,
    space: Space | Sequence[Space],
    *,
    horizon: int,
    seed: Seed = 0,
    targets: Sequence[float] | None = None,
    attacks: int = 5,
    effort: float = 0.25,
    fields: Sequence[str] | None = None,
    method: str = "auto",
    steps: int | None = None,
    runs: int | None = None,
    optimizer: optax.GradientTransformation | None = None,
    progress: Callable[[int, int], None] | None = None,
    backend: str = "auto",
    checkpoint: PathLike | Callable[[Policy], object] | None = None,
    **options: Unpack[RunOptions],
) -> Trained:
    """Fit a policy's fields to have the least worst-case regret in a space of environments.

    Each search adds its winner to a pool, and training then favours those of the pool that cost
    the policy most. Of the policies that were attacked, the one whose worst in the pool is least is
    measured by a new search of four times the effort. Its true worst case is at least that bad.

    Args:
        policy: Where to start: a policy or its name.
        space: What the adversary chooses from: a `Space`, or several of one size and reward law.
        horizon: The rounds in a run.
        seed: A whole number or a JAX key.
        targets: For several spaces, the regret to aim for in each. The worst case is then that of
            the regret over its target, and `by_space` has the figures of each.
        attacks: How many times to train and search again.
        effort: That of each `adversary.search`.
        fields: As for `train`.
        method: As for `train`.
        steps: The steps after each search. By default 40 of the gradient, or 15 of differences.
        runs: As for `train`.
        optimizer: As for `train`.
        progress: Called with the work done and the total.
        backend: As for `train`. It plays the searches' exact runs too.
        checkpoint: As for `train`.
        options: As for `adversary.search`.

    Raises:
        TrainingInterrupted: On Ctrl-C or SIGTERM, with the best policy so far as its `trained`.
            That is measured on its worst in the pool, after a brief search if it has faced none,
            and `held_out` is false.

    Example:
        ```python
        space = jaxcb.adversary.Space(actions=3, contexts=2)
        budget = {"attacks": 2, "steps": 4, "effort": 0.01}
        print(jaxcb.training.harden("ucb:delta=0.01", space, horizon=50, **budget).policy)
        ```
    """
    started, policy = time.perf_counter(), as_policy(policy)
    rng = np.random.default_rng(np.asarray(seed_words(seed)))
    attacks = checks.whole_number("attacks", attacks)
    setting = Setting(RunSpec(horizon, **options), backend)
    pool = _Pool(space, targets, effort, setting, rng)
    trial = stack(pool.members), _WEIGHING_RUNS
    descent = Descent(policy, trial, setting, rng, fields=fields, method=method)
    steps = _USUAL_STEPS[descent.method] if steps is None else checks.whole_number("steps", steps)
    shape = descent.step_shape(runs)
    descent.start(optimizer, attacks * steps)
    done, total = 0, (2 * attacks + 1 + _LAST_EFFORT) * steps

    def advance(work: int = 1) -> None:
        nonlocal done
        done += work
        if progress is not None:
            progress(done, total)

    pool.start(steps, advance)
    return Fit(policy, descent, pool, started).run(attacks, shape, checkpoint, advance)


class _Worst(NamedTuple):
    """The member of a space that costs a policy most, its weighted regret, and fresh runs on it."""

    environment: Environment
    score: float
    result: Result


class _Pool:
    """The goal of least worst regret: random members of each space, and what searches find."""

    is_sample, tolerance = False, 0.0

    def __init__(
        self,
        space: Space | Sequence[Space],
        targets: Any,
        effort: float,
        setting: Setting,
        rng: np.random.Generator,
    ) -> None:
        spaces: list[Any] = list(space) if isinstance(space, list | tuple) else [space]
        if not spaces or not all(isinstance(each, Space) for each in spaces):
            raise InputError(f"space must be one or more jaxcb.adversary.Space, got {space!r:.80}")
        targets = np.ones(len(spaces)) if targets is None else targets
        targets = np.atleast_1d(checks.within("targets", targets, 0, exclusive=True))
        if targets.shape != (len(spaces),):
            raise InputError(f"targets must hold a regret for each of the {len(spaces)} spaces")
        self._spaces, self._targets = spaces, targets
        self._effort, self._setting, self._rng, self.changes = effort, setting, rng, 0
        self.members: list[Environment] = []
        self._homes: list[int] = []
        for home, each in enumerate(spaces):
            require_fitting(setting.spec, each)
            self.members += each.sample(_RANDOM_MEMBERS, seed=new_seed(rng))
            self._homes += [home] * _RANDOM_MEMBERS
        stack(self.members)

    @property
    def _weights(self) -> np.ndarray:
        """Of each member, which scale the regret in its space to the greatest target."""
        return self._targets.max() / self._targets[self._homes]

    def start(self, steps: int, advance: Callable[[int], None]) -> None:
        """There are `steps` between searches, and `advance` is told that each search is as many."""
        self._steps, self._advance, self._choosing_seed = steps, advance, new_seed(self._rng)

    def draw(self, policy: Policy, count: int, step: int | None) -> tuple[Environment, np.ndarray]:
        """Members in proportion to their shares of the gradient of a soft maximum."""
        members = stack(self.members)
        if step is None or step % self._steps % _STEPS_TO_A_WEIGHING == 0:
            played = self._setting.try_out(policy, members, _WEIGHING_RUNS, new_seed(self._rng))
            scores = played.mean * self._weights
            shares = np.exp((scores / (scores.max() or 1) - 1) / _SOFTNESS)
            self._cumulative_shares = shares.cumsum() / shares.sum()
        marks = (np.arange(count) + self._rng.random()) / count
        drawn = np.minimum(np.searchsorted(self._cumulative_shares, marks), len(self.members) - 1)
        return members[drawn], self._weights[drawn] / count

    def admit(self, policy: Policy, is_brief: bool) -> None:
        """The pool flatters a policy that was fitted to it and has faced no search."""
        # What a search doubts matters only for the one that is reported.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            self._attack(policy, self._effort, _SECONDS_AFTER_A_STOP if is_brief else None)
        if not is_brief:
            self._advance(self._steps)

    def regret(self, policy: Policy) -> np.ndarray:
        regret = self._weighted(policy, _CHOOSING_RUNS, self._choosing_seed)
        return regret[regret.mean(1).argmax()]

    def measure(self, policy: Policy, initial: Policy, is_stopped: bool) -> Measurement:
        import pandas as pd

        found = []
        if not is_stopped:
            found = self._attack(policy, _LAST_EFFORT * self._effort)
            self._advance(_LAST_EFFORT * self._steps)
        # A search can miss what an earlier one found, and the worse of the two is the truer.
        worst_seed, fresh_seed = new_seed(self._rng), new_seed(self._rng)
        after, before = (self._worst(one, worst_seed, fresh_seed) for one in (policy, initial))
        home = int(np.argmax([each.score for each in after]))
        env = after[home].environment
        is_new = any(env is one.environment for one in found)
        table = {"target": self._targets}
        for prefix, worst in (("initial_", before), ("", after)):
            table[f"{prefix}regret"] = np.array([each.result.mean for each in worst])
            errors = [each.result.standard_error for each in worst]
            table[f"{prefix}standard_error"] = np.array(errors)
        by_space = pd.DataFrame(table).rename_axis("space") if len(after) > 1 else None
        return Measurement(env, is_new, after[home].result, before[home].result, by_space)

    def _attack(self, policy: Policy, effort: float, seconds: float | None = None) -> list[Found]:
        winners = []
        options = {**vars(self._setting.spec), "effort": effort, "seconds": seconds, "runs": 2}
        for home, space in enumerate(self._spaces):
            options |= {"seed": new_seed(self._rng), "backend": self._setting.backend}
            try:
                winners.append(search(policy, space, **options))
            except SearchInterrupted as stop:
                self._add(stop.found.environment, home)
                raise
            self._add(winners[-1].environment, home)
        return winners

    def _add(self, env: Environment, home: int) -> None:
        self.changes += 1
        self.members, self._homes = [*self.members, env], [*self._homes, home]

    def _weighted(self, policy: Policy, runs: int, seed: int) -> np.ndarray:
        """`[members, runs]`, the regrets on one scale."""
        regret = self._setting.play(policy, stack(self.members), runs, seed).regret
        return regret * self._weights[:, None]

    def _worst(self, policy: Policy, choosing_seed: int, fresh_seed: int) -> list[_Worst]:
        """One for each space."""
        scores = self._weighted(policy, 2 * _CHOOSING_RUNS, choosing_seed).mean(1)
        worst = []
        for home in range(len(self._spaces)):
            index = int(np.where(np.equal(self._homes, home), scores, -np.inf).argmax())
            env = self.members[index]
            result = self._setting.play(policy, env, 4 * _CHOOSING_RUNS, fresh_seed, points=100)
            worst.append(_Worst(env, float(scores[index]), result))
        return worst
