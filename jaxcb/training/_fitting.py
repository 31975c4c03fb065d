"""The course of a training: descend, keep candidates on the way, choose one and measure it."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from .._core.contracts import Environment, Policy
from .._core.errors import InputError, warn_caller
from .._core.files import PathLike
from .._core.optimisation import optimise
from .._core.stopping import Checkpoint
from .._engine import Estimate, Result, estimate
from .._tables import pooled_error
from ..policies._files import save_policy
from ._descent import Descent, Diverged

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Trained:
    """A trained policy, and its regret on runs that had no say in training or in choosing it.

    Attributes:
        policy: The best along the way, which is the one given if nothing beat it.
        environments: Where it was measured. After `harden`, the worst that was found for it, in
            the space whose target it misses most.
        held_out: Whether training never saw those. It did if a batch was too small to split, or
            if the last search of `harden` found nothing worse than the earlier ones had.
        result: The policy's runs on them.
        initial_result: Those of the policy that was given, on the same draws. After `harden`
            they are on the worst environment that was found for that policy in the same space.
        by_space: After `harden` with several spaces, a row for each: its `target`, and the worst
            `initial_regret` and `regret` found in it, with their standard errors. Otherwise None.
        method: `"gradient"` or `"differences"`.
        steps: How many were taken.
        history: A row for each policy that was a candidate: its `step`, the `seconds` and
            simulated `rounds` so far, the `regret` and `standard_error` by which candidates were
            compared, and whether it was `chosen`. The chosen row's regret is partly luck. Several
            spaces are each scaled to the greatest target.
    """

    policy: Policy
    environments: Environment
    held_out: bool
    result: Result
    initial_result: Result
    by_space: "pd.DataFrame | None"
    method: str
    steps: int
    history: "pd.DataFrame"

    @property
    def regret(self) -> float:
        """The policy's mean regret at the horizon."""
        return mean_of(self.result.regret, self.held_out).mean

    @property
    def standard_error(self) -> float:
        """Of `regret`. Held-out environments count as a sample of others."""
        return mean_of(self.result.regret, self.held_out).standard_error

    @property
    def initial_regret(self) -> Estimate:
        """The same for the policy that was given."""
        return mean_of(self.initial_result.regret, self.held_out)

    def save(self, path: PathLike) -> None:
        """Write the policy, as `jaxcb.save_policy` does."""
        save_policy(self.policy, path)

    def __repr__(self) -> str:
        rows = [(self.regret, self.standard_error, self.initial_regret.mean)]
        if self.by_space is not None:
            rows = self.by_space[["regret", "standard_error", "initial_regret"]].to_numpy().tolist()
        figures = "; ".join("regret={:.4g} ± {:.2g}, from {:.4g}".format(*row) for row in rows)
        setting = f"{self.result.policies.item()}, horizon={self.result.horizon}"
        return f"Trained({setting}, {figures})"


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended training. `trained` is the best so far, measured as usual.

    After SIGTERM it is also a `SystemExit`, so that uncaught it ends the process with status 143.
    """

    def __init__(self, trained: Trained) -> None:
        super().__init__(trained)
        self.trained = trained


def mean_of(regret: np.ndarray, is_sample: bool) -> Estimate:
    """Of `[*instances, runs]`. Instances that are no sample of others add nothing to its error."""
    regret = regret.reshape(-1, regret.shape[-1])
    error = pooled_error(regret) if is_sample else estimate(regret.mean(0)).standard_error
    return Estimate(float(regret.mean()), float(error))


class Measurement(NamedTuple):
    """The fields of `Trained` that fresh runs decide."""

    environments: Environment
    held_out: bool
    result: Result
    initial_result: Result
    by_space: "pd.DataFrame | None" = None


class Goal(Protocol):
    """What a policy is trained on and judged by: a prior, or the adversary.

    Attributes:
        is_sample: Whether its environments stand for others.
        tolerance: A later policy is preferred to the best if within so many standard errors.
        changes: How often the environments that `regret` plays on have changed.
    """

    is_sample: bool
    tolerance: float
    changes: int

    def draw(self, policy: Policy, count: int, step: int | None) -> tuple[Environment, np.ndarray]:
        """Environments for a step, or with None for the screening, and the weight of each."""

    def admit(self, policy: Policy, is_brief: bool) -> None:
        """Get ready to judge this policy."""

    def regret(self, policy: Policy) -> np.ndarray:
        """`[..., runs]`, by which candidates are compared. All get the same draws."""

    def measure(self, policy: Policy, initial: Policy, is_stopped: bool) -> Measurement:
        """Runs that had no say in the training or the choice."""


@dataclasses.dataclass(eq=False)
class _Candidate:
    """A policy, the work that led to it, and its regrets after so many changes of the goal."""

    policy: Policy
    step: int
    seconds: float
    rounds: int
    regrets: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)


class Fit:
    """One training of a policy, which `descent` moves.

    Candidates are entered at fixed steps. A save or a stop also catches policies between those,
    but as the clock decides which, they count only in a training that does not finish.
    """

    def __init__(self, policy: Policy, descent: Descent, goal: Goal, started: float) -> None:
        self._initial, self._descent, self._goal, self._started = policy, descent, goal, started
        self._entered: list[_Candidate] = []
        self._between: list[_Candidate] = []

    def run(
        self,
        candidates: int,
        shape: tuple[int, int],
        checkpoint: PathLike | Callable[[Policy], object] | None,
        on_step: Callable[[], None],
    ) -> Trained:
        """Train, with `shape` instances and runs in a step, and evenly spaced `candidates`."""
        self._saver = Checkpoint(checkpoint, save_policy)
        self._saver.save(self._initial)
        steps = self._descend(candidates, *shape, on_step)
        return self._saver.run(steps, self._best_so_far, self._conclude, TrainingInterrupted)

    def _descend(
        self, candidates: int, instances: int, runs: int, on_step: Callable[[], None]
    ) -> Generator[None]:
        descent, goal, budget = self._descent, self._goal, self._descent.budget

        def measure(points: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            return descent.measure(points, *goal.draw(descent.policy, instances, budget.done), runs)

        self._enter(self._initial)
        try:
            descent.screen(*goal.draw(self._initial, instances, None), 2 * runs)
            for step in optimise(descent, measure):
                on_step()
                yield
                if step * candidates // descent.steps > (step - 1) * candidates // descent.steps:
                    # Admitting may take a long search, and the steps so far are not to wait for it.
                    if goal.changes and self._saver.is_wanted:
                        self._saver.save(self._choose(self._so_far()).policy)
                    self._enter_latest()
        except Diverged as error:
            if len(self._entered) == 1:
                raise InputError(f"the policy cannot be trained: {error}") from None
            warn_caller(
                f"training stopped early, with the best policy so far: {error}", UserWarning
            )
            with contextlib.suppress(Diverged):
                self._enter_latest()

    def _enter(self, policy: Policy) -> None:
        self._goal.admit(policy, is_brief=False)
        self._regret(candidate := self._candidate(policy))
        self._entered.append(candidate)

    def _enter_latest(self) -> None:
        if not self._has_entered(self._descent.policy):
            try:
                self._enter(self._descent.policy)
            except InputError as error:
                raise Diverged(str(error)) from error

    def _has_entered(self, policy: Policy) -> bool:
        return any(candidate.policy is policy for candidate in self._entered)

    def _candidate(self, policy: Policy) -> _Candidate:
        seconds = time.perf_counter() - self._started
        return _Candidate(policy, self._descent.budget.done, seconds, self._descent.rounds)

    def _regret(self, candidate: _Candidate) -> np.ndarray:
        if (changes := self._goal.changes) not in candidate.regrets:
            candidate.regrets = {changes: self._goal.regret(candidate.policy)}
        return candidate.regrets[changes]

    def _so_far(self) -> list[_Candidate]:
        """In order of step: those entered, the best that was caught between, and the latest."""
        between, latest = self._between, self._descent.policy
        if all(candidate.policy is not latest for candidate in (*self._entered, *between)):
            between = [*between, self._candidate(latest)]
        means = {}
        for candidate in between:
            # Training may have reached fields at which the policy does not work.
            with contextlib.suppress(InputError):
                if not self._has_entered(candidate.policy):
                    means[candidate] = self._regret(candidate).mean()
        lowest = min(means, key=means.__getitem__, default=None)
        self._between = [candidate for candidate in means if candidate in (lowest, between[-1])]
        return sorted([*self._entered, *self._between], key=lambda candidate: candidate.seconds)

    def _choose(self, candidates: list[_Candidate]) -> _Candidate:
        """The last that is not clearly worse than the best, whose lead is partly luck."""
        lowest = min(map(self._regret, candidates), key=np.mean)
        for candidate in reversed(candidates):
            excess, error = mean_of(self._regret(candidate) - lowest, self._goal.is_sample)
            if excess <= self._goal.tolerance * error:
                break
        return candidate

    def _best_so_far(self) -> Policy | None:
        return self._choose(self._so_far()).policy if self._entered else None

    def _conclude(self, is_stopped: bool) -> Trained:
        import pandas as pd

        candidates = self._so_far() if is_stopped else self._entered
        if not self._has_entered(leader := self._choose(candidates).policy):
            self._goal.admit(leader, is_brief=True)
        self._saver.save((best := self._choose(candidates)).policy)
        rows = [
            (
                c.step,
                c.seconds,
                c.rounds,
                *mean_of(self._regret(c), self._goal.is_sample),
                c is best,
            )
            for c in candidates
        ]
        columns = ["step", "seconds", "rounds", "regret", "standard_error", "chosen"]
        return Trained(
            policy=best.policy,
            **self._goal.measure(best.policy, self._initial, is_stopped)._asdict(),
            method=self._descent.method,
            steps=self._descent.budget.done,
            history=pd.DataFrame(rows, columns=columns),
        )
