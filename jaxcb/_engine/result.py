"""What `simulate` returns, and its summaries."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._core import checks
from .._core.errors import InputError
from .run import NOT_STOPPED, CovariateTrajectory, Trajectory

if TYPE_CHECKING:
    import pandas as pd


class Estimate(NamedTuple):
    """A mean over runs and its standard error, which is NaN for a single run."""

    mean: Any
    standard_error: Any


def standard_deviation(samples: np.ndarray, axis: int = -1) -> Any:
    if samples.shape[axis] < 2:
        return np.nan * samples.sum(axis, dtype=np.float64)
    return samples.std(axis, dtype=np.float64, ddof=1)


def estimate(samples: np.ndarray, axis: int = -1) -> Estimate:
    error = standard_deviation(samples, axis) / np.sqrt(samples.shape[axis])
    return Estimate(samples.mean(axis, dtype=np.float64), error)


def independent_units(samples: np.ndarray) -> np.ndarray:
    """Of `[instances, runs, ...]`. One instance's runs are alike, so several go by their means."""
    return samples[0] if len(samples) == 1 else samples.mean(1, dtype=np.float64)


def _rounding(gaps: np.ndarray, optimum: np.ndarray | None) -> np.ndarray:
    """`[*instances, 1]`, the gap that rounding alone may leave."""
    size = np.maximum(0 if optimum is None else np.abs(optimum), np.abs(gaps).max(-1))
    return checks.rounding(size, gaps.dtype)[..., None]


def has_tied_best(gaps: np.ndarray, optimum: np.ndarray | None) -> np.ndarray:
    """`[*instances]`. With no optimum the means move, and a tie at the start says nothing."""
    is_best = gaps - gaps.min(-1, keepdims=True) <= _rounding(gaps, optimum)
    return (is_best.sum(-1) > 1) & (optimum is not None)


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The runs of a simulation, as NumPy arrays. `...` stands for `[*policies, *instances]`.

    Attributes:
        regret: `[..., runs]`, the pseudo-regret at the horizon. A run that has stopped is charged
            the gap of its recommendation for each round that is left.
        curve: `[..., runs, points]`, the regret after each of `rounds`. Policies use the horizon,
            so the value at round t is not the regret of a run with horizon t.
        rounds: `[points]`, ending at the horizon.
        action_counts: `[..., runs, A]`.
        recommended: `[..., runs]`, the action believed best at the end.
        diagnostics: The policy's own, by name, each `[..., runs]` and then its own axes.
        trajectories: `actions`, `contexts` and `rewards`, each `[..., runs, horizon]`, if kept.
            A context that is an array or a pytree has its own axes after those. There are
            `covariates` too, if the environment shows any.
        gaps: `[*instances, A]`, how far each action's mean is below the optimum. Where the means
            move, that is at the start.
        policies: `[*policies]`, the name of each policy.
        instances: `[*instances]`, the number of each instance.
        runs: `[runs]`, the number of each run.
        seed: The seed, as a whole number.
        action_labels: The environment's, if it has any.
        edges: Those of the network that the environment was tabulated from, if it was.
        backend: The back end that played.
        optimum: `[*instances]`, the mean that regret is taken against. It is None if that is each
            round's best, because the means move.
        final_gaps: Where the means move, `[..., runs]`: the recommended action's gap in the state
            that the run ended in. `simple_regret` gives it.
        stopped_at: If the policy may stop, `[..., runs]`: `stopping_time`, or -1 where it did not.
    """

    regret: np.ndarray
    curve: np.ndarray
    rounds: np.ndarray
    action_counts: np.ndarray
    recommended: np.ndarray
    diagnostics: dict[str, np.ndarray]
    trajectories: Trajectory | CovariateTrajectory | None
    gaps: np.ndarray
    policies: np.ndarray
    instances: np.ndarray
    runs: np.ndarray
    seed: int
    action_labels: tuple[str, ...] | None
    edges: tuple[tuple[str, str], ...] | None
    backend: str
    optimum: np.ndarray | None
    final_gaps: np.ndarray | None
    stopped_at: np.ndarray | None

    @property
    def horizon(self) -> int:
        """The rounds in each run."""
        return int(self.rounds[-1])

    @property
    def mean(self) -> Any:
        """`[...]`, the mean regret over the runs."""
        return estimate(self.regret).mean

    @property
    def standard_error(self) -> Any:
        """`[...]`, the standard error of `mean`. It is NaN for a single run."""
        return estimate(self.regret).standard_error

    @property
    def pooled(self) -> Estimate:
        """`[*policies]`, the mean regret over all instances. Its error covers their spread."""
        runs = self.regret.reshape(*self.policies.shape, self.instances.size, -1)
        return estimate(independent_units(np.moveaxis(runs, (-2, -1), (0, 1))), axis=0)

    @property
    def simple_regret(self) -> np.ndarray:
        """`[..., runs]`, the gap of the action recommended at the end."""
        if self.final_gaps is not None:
            return self.final_gaps.astype(np.float64)
        gaps = np.broadcast_to(self.gaps, (*self.regret.shape[:-1], self.gaps.shape[-1]))
        return np.take_along_axis(gaps, self.recommended, -1).astype(np.float64)

    @property
    def ends_on_best(self) -> np.ndarray:
        """`[..., runs]`, whether the recommended action reaches the optimum, but for rounding."""
        return self.simple_regret <= _rounding(self.gaps, self.optimum)

    @property
    def stopped(self) -> np.ndarray:
        """`[..., runs]`, whether the policy ended the run before the horizon."""
        if self.stopped_at is None:
            return np.zeros(self.regret.shape, bool)
        return self.stopped_at != NOT_STOPPED

    @property
    def stopping_time(self) -> np.ndarray:
        """`[..., runs]`, the rounds that were played. Unless a run `stopped`, that is the cap."""
        return self.action_counts.sum(-1, dtype=np.int64)

    @property
    def errors(self) -> np.ndarray:
        """`[..., runs]`, whether the run stopped and recommended an action that is not a best."""
        least = 0 if self.final_gaps is not None else self.gaps.min(-1, keepdims=True)
        return self.stopped & (self.simple_regret - least > _rounding(self.gaps, self.optimum))

    @property
    def capped_by_tie(self) -> np.ndarray:
        """`[..., runs]`, whether a run that might have stopped did not, and best actions tie."""
        is_capped = ~self.stopped & (self.stopped_at is not None)
        return is_capped & has_tied_best(self.gaps, self.optimum)[..., None]

    @property
    def mean_stopping_time(self) -> Estimate:
        """`[...]`, with its standard error. It is NaN if any run reached the cap."""
        return estimate(np.where(self.stopped, self.stopping_time, np.nan))

    @property
    def error_rate(self) -> Estimate:
        """`[...]`, the share of all runs that are `errors`, and its standard error."""
        return estimate(self.errors)

    @property
    def notes(self) -> tuple[str, ...]:
        """Where a policy that may stop did not, how often, and why if that is known."""
        if self.stopped_at is None or self.stopped.all():
            return ()
        capped = f"{(~self.stopped).sum():,} of {self.stopped.size:,} runs reached the cap"
        if tied := self.capped_by_tie.sum():
            return (f"{capped}, {tied:,} of them because two actions tie for best",)
        return (capped,)

    @property
    def mean_simple_regret(self) -> Estimate:
        """`[...]`, the mean of `simple_regret` over the runs, and its standard error."""
        return estimate(self.simple_regret)

    @property
    def chance_of_best(self) -> Estimate:
        """`[...]`, the share of runs that end on a best action, and its standard error."""
        return estimate(self.ends_on_best)

    def quantiles(self, levels: float | Sequence[float] = (0.05, 0.5, 0.95)) -> np.ndarray:
        """`[levels, ...]`, quantiles of the regret over the runs."""
        return np.quantile(self.regret, checks.within("levels", levels, 0, 1), axis=-1)

    def to_frame(self, *, curves: bool = False) -> "pd.DataFrame":
        """A tidy table with a row for each run, or with `curves` for each point of its curve.

        The columns are `policy`, `instance`, `run` and `horizon`; then `regret`, `simple_regret`,
        `recommended` and the scalar diagnostics, or else `round` and `regret`. A policy that may
        stop adds `stopped`, `stopping_time` and `error`.
        """
        import pandas as pd

        names = self.policies.reshape(self.policies.shape + (1,) * (self.instances.ndim + 1))
        columns: dict[str, Any] = {
            "policy": names,
            "instance": self.instances[..., None],
            "run": self.runs,
            "horizon": np.array(self.horizon),
        }
        shape = self.regret.shape
        if curves:
            shape = self.curve.shape
            columns = {name: values[..., None] for name, values in columns.items()}
            columns |= {"round": self.rounds, "regret": self.curve.astype(np.float64)}
        else:
            recommended = self.recommended
            if self.action_labels is not None:
                recommended = np.array(self.action_labels, object)[recommended]
            columns |= {"regret": self.regret, "simple_regret": self.simple_regret}
            columns["recommended"] = recommended
            if self.stopped_at is not None:
                columns |= {"stopped": self.stopped, "stopping_time": self.stopping_time}
                columns["error"] = self.errors
            for name, values in self.diagnostics.items():
                if values.shape == shape:
                    columns[f"policy_{name}" if name in columns else name] = values
        return pd.DataFrame(
            {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
        )

    def __repr__(self) -> str:
        size = f"horizon={self.horizon}, runs={len(self.runs)}"
        size = ", ".join([size, *self.notes])
        if self.regret.ndim > 1:
            return (
                f"Result(policies={self.policies.shape}, instances={self.instances.shape}, {size})"
            )
        regret = f"{self.mean:.4g} ± {self.standard_error:.2g}"
        if self.stopped.all():
            size += ", stopping_time={:.4g} ± {:.2g}".format(*self.mean_stopping_time)
        if self.stopped_at is not None:
            size += ", error_rate={:.3g} ± {:.2g}".format(*self.error_rate)
        return f"Result({self.policies.item()}, {size}, regret={regret})"


def paired_difference(first: Result, second: Result) -> Estimate:
    """The mean of `first.regret - second.regret` over runs that saw the same draws.

    Pairing removes the noise that the two share. Either result may be of a stack of policies.

    Example:
        ```python
        env = jaxcb.make_environment("paper-worst-case", actions=4)
        ucb, ts = (jaxcb.simulate(name, env, horizon=500, runs=64) for name in ("ucb", "ts"))
        print(jaxcb.paired_difference(ts, ucb))
        ```
    """
    for name in ("seed", "horizon", "runs", "instances", "gaps"):
        if not np.array_equal(getattr(first, name), getattr(second, name)):
            what = "environment and the optimum" if name == "gaps" else name
            raise InputError(f"results can be paired only if they share the {what}; these do not")
    shapes = first.policies.shape, second.policies.shape
    if all(shapes) and shapes[0] != shapes[1]:
        raise InputError(f"stacks of policies must have one shape to be paired, got {shapes}")
    return estimate(first.regret - second.regret)
