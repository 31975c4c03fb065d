"""Playing any policy on marginals that are estimated from what it has seen."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import JaxprEqn
from jax.typing import ArrayLike

from .._blocks.categorical import thresholds
from .._blocks.cells import count_one
from .._blocks.threefry import any_key, uniform_pair
from .._core import checks, jaxprs
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError
from .._core.pytree import field, settle, unchecked_replace
from ._naming import as_base, class_name
from ._thompson import CTS
from ._wrapper import Wrapper

# With the longest horizon, a count still fits an int32.
_MOST_SAMPLES = 10**8
_DEFAULT_BASE = CTS()


class _State(NamedTuple):
    base: Any
    counts: Array


class _Choice(NamedTuple):
    action: Array
    log_probabilities: Array | None
    base: Any
    # Other outcomes may change the counts before this one's comes.
    marginals: Array


class LearnMarginals(Wrapper):
    """Plays a base policy that is told estimated marginals in place of the true ones.

    Before each round the base is told `(n[a, z] + 1/Z) / (n[a] + 1)`, where n counts the prior
    sample and the contexts seen so far. It is told no causal model. An outcome updates the base
    under the table with which it chose, and then the counts. Nothing is explored for the table's
    sake, so an action that is never played is never corrected, and regret may be linear.

    A base whose `init` reads the table's values would keep the first estimate for ever, and is
    refused. Those are `phased-elimination` and `general-causal`. `parallel-bandit` needs the
    table's zeros, and is refused too. The recommendation and the diagnostics are the base's.

    Attributes:
        base: A policy or its name. In a name, a base with several options goes in brackets:
            `learn-marginals:base=[c-ucb:delta=0.1,scale=2],samples=500`.
        prior: `[A, Z]`, how often you have already seen each context after each action.
        samples: The size of a simulated prior sample, in all and not for each action: 500 gives
            each of 20 actions 25 contexts. Any left over go to the first actions in the run's
            order of ties. Each run draws its own, from the marginals that the task is told. It has
            no rewards, costs no rounds and no regret, and is added to `prior`.

    Example:
        ```python
        env = jaxcb.make_environment("random-benign")
        jaxcb.simulate("learn-marginals:base=c-ts,samples=500", env, horizon=1000)
        ```
    """

    base: Policy = _DEFAULT_BASE
    prior: Array | np.ndarray | None = field(default=None, ndim=2, by_action=True)
    samples: int = 0

    def __post_init__(self) -> None:
        samples = checks.whole_number("samples", self.samples, least=0, most=_MOST_SAMPLES)
        settle(self, base=as_base(self.base), samples=samples)
        if self.prior is not None:
            settle(self, prior=checks.within("prior", self.prior, 0))
            if np.ndim(self.prior) < 2:
                raise InputError(
                    f"prior must hold counts, [actions, contexts], got shape {np.shape(self.prior)}"
                    ". For a simulated sample of some size, give samples"
                )

    def validate(self, task: Task) -> None:
        if self.base.identifies_best:
            raise InputError(
                f"{class_name(type(self.base))} takes its table as exact, so on a learned one it "
                "would stop sure of actions that are not the best. track-and-stop needs no table, "
                "and so no learn-marginals"
            )
        self._require_fitting_prior(task)
        uniform = np.full(task.marginals.shape, 1 / task.contexts, task.dtype)
        try:
            self.base.validate(_told(task, uniform))
        except ValueError as error:
            raise InputError(
                "learn-marginals tells its base no causal model, and a table in which every "
                f"action may reach every context. The base refuses that task: {error}"
            ) from error

    def init(self, task: Task) -> _State:
        # With a sample too, so that a trace of this shows what the true marginals reach.
        return self._start(task, any_key(), self.base.init)

    def init_at_random(self, task: Task, key: Array) -> _State:
        for_sample, for_base = (jax.random.fold_in(key, number) for number in range(2))
        return self._start(task, for_sample, lambda told: self.base.init_at_random(told, for_base))

    def act(self, state: _State, task: Task, t: ArrayLike, key: Array) -> _Choice:
        own, told = self._now(state, task)
        choice = self.base.act(own, told, t, key)
        logs = getattr(choice, "log_probabilities", None)
        return _Choice(choice.action, logs, choice, told.marginals)

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        # A replayed log replaces the outer action alone.
        played = choice.base._replace(action=choice.action)
        base = self.base.update(state.base, _told(task, choice.marginals), played, outcome)
        cell = jnp.asarray(choice.action, jnp.int32) * task.contexts + outcome.context
        return _State(base, count_one(state.counts.ravel(), cell).reshape(state.counts.shape))

    def should_stop(self, state: _State, task: Task, t: ArrayLike) -> Array | bool | None:
        return self.base.should_stop(*self._now(state, task), t)

    def recommend(self, state: _State, task: Task) -> Array | None:
        return self.base.recommend(*self._now(state, task))

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        return self.base.diagnostics(*self._now(state, task))

    def _now(self, state: _State, task: Task) -> tuple[Any, Task]:
        """The base's state and task, under the latest estimate."""
        told = _told(task, self._estimate(state.counts, task))
        refitted = getattr(self.base, "_refitted", None)
        return refitted(state.base, told) if refitted else state.base, told

    def _start(self, task: Task, key: Array, init: Callable[[Task], Any]) -> _State:
        self._require_fitting_prior(task)
        counts = _sample(task, self.samples, key)
        marginals = self._estimate(counts, task)
        refits = hasattr(self.base, "_refitted")
        if not refits and _depends_on(lambda table: init(_told(task, table)), marginals):
            raise InputError(
                f"learn-marginals cannot use {class_name(type(self.base))} as a base: its init "
                "reads the values of the marginals, so it would keep the first estimate while the "
                "table is learned. A base may read them in act and update, and their shape in init"
            )
        return _State(init(_told(task, marginals)), counts)

    def _estimate(self, counts: Array, task: Task) -> Array:
        seen = counts.astype(task.dtype)
        if self.prior is not None:
            seen += jnp.asarray(self.prior, task.dtype)
        return (seen + 1 / task.contexts) / (seen.sum(1, keepdims=True) + 1)

    def _require_fitting_prior(self, task: Task) -> None:
        shape = task.actions, task.contexts
        if self.prior is not None and np.shape(self.prior)[-2:] != shape:
            raise InputError(
                f"prior needs a count for each action and context, shape {shape}, got "
                f"{np.shape(self.prior)}"
            )


def _told(task: Task, marginals: ArrayLike) -> Task:
    """The task with this table, and with nothing that was made from the true one."""
    return unchecked_replace(
        task, marginals=marginals, model=None, model_order=None, precomputed=None
    )


def _sample(task: Task, size: int, key: Array) -> Array:
    """`[A, Z]`, the counts of `size` contexts that are drawn for the actions in turn."""
    zeros = jnp.zeros((task.actions, task.contexts), jnp.int32)
    if not size:
        return zeros
    cumulative, actions = thresholds(task.marginals), jnp.arange(task.actions, dtype=jnp.int32)
    places = actions if task.tie_ranks is None else task.tie_ranks

    def draw(turn: Array, at_most: Array) -> Array:
        uniforms = uniform_pair(key, turn * task.actions + actions)[0]
        is_wanted = turn * task.actions + places < size
        return at_most + (is_wanted[:, None] & (uniforms[:, None] < cumulative)).astype(jnp.int32)

    at_most = lax.fori_loop(np.int32(0), np.int32(-(-size // task.actions)), draw, zeros)
    return jnp.diff(at_most, axis=1, prepend=zeros[:, :1])


def _depends_on(function: Callable[[Array], Any], argument: Array) -> bool:
    """Whether its result may be computed from the argument's values."""

    # Unlike `reached_outputs` it looks inside calls: a jitted helper may take the task for a size.
    def apply(equation: JaxprEqn, operands: list[bool]) -> list[bool]:
        if body := jaxprs.called(equation):
            return jaxprs.walk(body, operands, apply, lambda _: False)
        return [any(operands)] * len(equation.outvars)

    return any(jaxprs.walk(jax.make_jaxpr(function)(argument), [True], apply, lambda _: False))
