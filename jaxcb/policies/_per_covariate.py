"""One copy of any policy for each value of the covariate."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from .._blocks.cells import count_one, read_cell, write_cells
from .._blocks.indices import NO_ACTION, best_action, choose
from .._blocks.threefry import any_key, as_key, key_words
from .._core import checks, jaxprs
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import InputError
from .._core.forms import same_types
from .._core.pytree import is_key, is_traced, settle, unchecked_replace
from ._naming import as_base, class_name
from ._thompson import TS
from ._wrapper import Wrapper

_DEFAULT_BASE = TS()


class _Copy(NamedTuple):
    base: Any
    plays: Array


class _State(NamedTuple):
    """The first axis of `copies` and `values` is the copies.

    Attributes:
        values: Each copy's value of the covariate.
        used: How many copies have a value. With a declared count they all do from the start.
        words: The run's key, if a copy can only be started once its value is known.
        answered: The decisions whose outcomes have come.
        decided: The decisions that are known to have been made.
        has_dropped: Whether an outcome has come for a value that had no copy.
    """

    copies: _Copy
    values: Any
    used: Array
    words: Array | None
    answered: Array
    decided: Array
    has_dropped: Array


class _Choice(NamedTuple):
    action: Array
    log_probabilities: Array | None
    base: Any
    t: Array


class _Found(NamedTuple):
    copy: _Copy
    row: Array
    is_new: Array
    exists: Array


class PerCovariate(Wrapper):
    """Plays a separate copy of a base policy for each value of the covariate.

    A copy learns from its own rounds alone, and its `t` counts those. Of the decisions whose
    outcomes are still to come it counts its usual share, since `act` cannot note whose they were.
    Each copy is told the whole horizon. A base that may stop is refused.

    The recommendation is for the covariate that comes next. The diagnostics are the base's, with
    the copies as their last axis, and each copy's `rounds` and flattened `covariates`.

    Attributes:
        base: A policy or its name. In a name, a base with several options goes in brackets.
        values: The number of copies, where the environment has no `covariate_values`. They go to
            distinct values as those are first seen, and one value more is an error. A value is any
            array or pytree of whole numbers or booleans.

    Example:
        ```python
        jaxcb.simulate("per-covariate:base=ucb", jaxcb.make_environment("casino"), horizon=1000)
        ```
    """

    _plays_any_table: ClassVar[bool] = False

    base: Policy = _DEFAULT_BASE
    values: int = 16

    def __post_init__(self) -> None:
        values = checks.whole_number("values", self.values, most=checks.MAX_CONTEXTS)
        settle(self, base=as_base(self.base), values=values)

    def validate(self, task: Task) -> None:
        _require_covariate(task)
        self.base.validate(task)

    def init(self, task: Task) -> _State:
        return self.init_at_random(task, any_key())

    def init_at_random(self, task: Task, key: Array) -> _State:
        _require_covariate(task)
        start, words = functools.partial(self._start, task), key_words(key)
        first = start(words, task.covariate)
        self._refuse_stopping(first.base, task)
        count, zero, waits = _known_count(task), jnp.int32(0), False
        if count:
            values = jax.tree.map(
                lambda x: jnp.arange(count).astype(x.dtype).reshape(count, *x.shape), task.covariate
            )
            copies = jax.vmap(start, (None, 0))(words, values)
        else:
            copies, values = jax.tree.map(
                lambda x: jnp.broadcast_to(x, (self.values, *x.shape)), (first, task.covariate)
            )
            traced = jax.make_jaxpr(start)(words, task.covariate)
            waits = any(jaxprs.reached_outputs(traced, [True] * len(traced.in_avals)))
        kept = words if waits else None
        return _State(copies, values, jnp.int32(count), kept, zero, zero, jnp.bool_(False))

    def act(self, state: _State, task: Task, t: ArrayLike, key: Array) -> _Choice:
        found, t = self._find(state, task), jnp.asarray(t, jnp.int32)
        if not is_traced(found.exists) and not found.exists:
            raise self._no_copy(task)
        choice = self.base.act(found.copy.base, task, _own_round(state, found, task, t), key)
        action = jnp.where(found.exists, choice.action, NO_ACTION)
        return _Choice(action, getattr(choice, "log_probabilities", None), choice, t)

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        # The copy is found again, since late outcomes may have given out others meanwhile.
        found = self._find(state, task)
        # A replayed log replaces the outer action alone. Its rows share a t, and are no rounds.
        played = choice.base._replace(action=choice.action)
        decided = jnp.maximum(state.decided, choice.t + 1)
        is_round = state.answered < decided
        base = self.base.update(found.copy.base, task, played, outcome)
        plays = jnp.where(is_round, count_one(found.copy.plays, choice.action), found.copy.plays)
        copy = _Copy(same_types(self.base, "update", base, found.copy.base), plays)
        copies = _written(state.copies, found, copy)
        values = state.values
        if not _known_count(task):
            values = _written(values, found, task.covariate)
        return state._replace(
            copies=copies,
            values=values,
            used=state.used + (found.is_new & found.exists).astype(jnp.int32),
            answered=state.answered + is_round.astype(jnp.int32),
            decided=decided,
            has_dropped=state.has_dropped | ~found.exists,
        )

    def recommend(self, state: _State, task: Task) -> Array:
        if not is_traced(state.has_dropped) and state.has_dropped:
            raise self._no_copy(task)
        found = self._find(state, task)
        action = self.base.recommend(found.copy.base, task)
        if action is None:
            action = best_action(found.copy.plays, task)
        # Nothing is known of a value that would first come after the last round.
        action = jnp.where(found.exists, action, best_action(jnp.zeros(task.actions), task))
        return jnp.where(state.has_dropped, NO_ACTION, action)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        def facts(copy: _Copy, value: Any) -> dict[str, Array]:
            own = self.base.diagnostics(copy.base, unchecked_replace(task, covariate=value))
            return {"rounds": copy.plays.sum(), "covariates": _flat(value), **own}

        return jax.vmap(facts, out_axes=-1)(state.copies, state.values)

    def _start(self, task: Task, words: Array, value: Any) -> _Copy:
        """Its draws go by its value, which is known before late feedback settles its index."""
        numbers = _flat(value).astype(jnp.uint32)
        weights = np.cumprod(np.full(len(numbers), 2654435761, np.uint32), dtype=np.uint32)
        key = jax.random.fold_in(as_key(*words), (numbers * weights).sum(dtype=jnp.uint32))
        base = self.base.init_at_random(unchecked_replace(task, covariate=value), key)
        return _Copy(jax.tree.map(jnp.asarray, base), jnp.zeros(task.actions, jnp.int32))

    def _find(self, state: _State, task: Task) -> _Found:
        """The copy for this round's covariate: the first unused one, if the value is new."""
        leaves = [jnp.asarray(leaf) for leaf in jax.tree.leaves(task.covariate)]
        size = len(state.copies.plays)
        indices = jnp.arange(size, dtype=jnp.int32)
        if _known_count(task):
            value, is_new = leaves[0].reshape(()), jnp.bool_(False)
            index = value.astype(jnp.int32)
            # A 64-bit value may wrap into range.
            index = jnp.where(index.astype(value.dtype) == value, index, -1)
        else:
            matches = indices < state.used
            for known, leaf in zip(jax.tree.leaves(state.values), leaves, strict=True):
                matches &= (known == leaf[None]).reshape(size, leaf.size).all(1)
            index, is_new = jnp.where(matches, indices, state.used).min(), ~matches.any()
        exists = (index >= 0) & (index < size) & _is_whole(task.covariate)
        index = jnp.clip(index, 0, size - 1)
        copy = _row(state.copies, index)
        if (words := state.words) is not None:
            stored = copy
            copy = lax.cond(
                is_new, lambda: self._start(task, words, task.covariate), lambda: stored
            )
        return _Found(copy, index, is_new, exists)

    def _refuse_stopping(self, state: Any, task: Task) -> None:
        if jax.eval_shape(lambda: self.base.should_stop(state, task, jnp.int32(0))) is not None:
            raise InputError(
                f"per-covariate cannot use {class_name(type(self.base))} as a base: it may stop, "
                "and a run that stops has one answer, where each value needs its own"
            )

    def _no_copy(self, task: Task) -> InputError:
        seen = jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), task.covariate)
        if not _is_whole(task.covariate):
            return InputError(
                f"per-covariate needs a covariate of whole numbers, got {seen}: put it in bins"
            )
        if count := _known_count(task):
            return InputError(
                f"per-covariate got the covariate {seen}, but covariate_values={count} allows "
                f"only 0 to {count - 1}"
            )
        return InputError(
            f"the covariate has taken more values than per-covariate has copies, {self.values}: "
            f"give it more, as in per-covariate:values={4 * self.values}"
        )


def _own_round(state: _State, found: _Found, task: Task, t: Array) -> Array:
    """The copy's answered decisions, and its share of the others by the rule of succession."""
    own, known = found.copy.plays.sum(dtype=jnp.int32), state.used + found.is_new.astype(jnp.int32)
    counts = t - state.answered, own + 1, state.answered + known
    pending, part, whole = (count.astype(task.dtype) for count in counts)
    # The half keeps a quotient that should be whole from rounding to just below it.
    share = jnp.where(part == whole, pending, jnp.floor((pending * part + 0.5) / whole))
    return jnp.clip(own + share.astype(jnp.int32), 0, t)


def _row(tables: Any, index: Array) -> Any:
    return jax.tree.map(lambda table: read_cell(table, index), tables)


def _written(tables: Any, found: _Found, row: Any) -> Any:
    """The tables with the found row replaced, if there is one."""
    leaves, form = jax.tree.flatten(tables)
    row = choose(found.exists, row, _row(tables, found.row))
    return jax.tree.unflatten(form, write_cells(found.row, leaves, jax.tree.leaves(row)))


def _flat(value: Any) -> Array:
    return jnp.concatenate([jnp.ravel(leaf).astype(jnp.int32) for leaf in jax.tree.leaves(value)])


def _is_whole(value: Any) -> Array:
    is_whole = jnp.bool_(True)
    for leaf in jax.tree.leaves(value):
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            is_whole &= (leaf - jnp.floor(leaf) == 0).all()
    return is_whole


def _known_count(task: Task) -> int:
    """How many values the covariate has, if they are known to be numbered from 0, or else 0."""
    first, *others = jax.tree.leaves(task.covariate)
    is_flag = not others and first.size == 1 and first.dtype == bool
    return 2 if is_flag else task.covariate_values or 0


def _require_covariate(task: Task) -> None:
    leaves = jax.tree.leaves(task.covariate)
    if not leaves:
        raise InputError(
            "per-covariate needs an environment that shows a covariate, as casino does, and this "
            "one has no covariate(state)"
        )
    if any(is_key(leaf) or jnp.iscomplexobj(leaf) for leaf in leaves):
        raise InputError("per-covariate needs a covariate of whole numbers or booleans")
    size = sum(np.size(leaf) for leaf in leaves) // np.prod(task.instance_shape, dtype=int)
    if task.covariate_values is not None and size != 1:
        raise InputError(
            f"covariate_values is for a covariate that is one whole number, and this has {size}: "
            f"leave it out, and use per-covariate:values={task.covariate_values}"
        )
