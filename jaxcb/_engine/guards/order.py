"""Checking what a user's policy makes of the order of the actions."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun

from ..._blocks.threefry import any_key
from ..._core import jaxprs
from ..._core.contracts import Environment, Outcome, Policy, Task
from ..._core.errors import InputError
from ..._core.executables import Jitted
from ..._core.forms import checked_context
from ..._core.pytree import is_key, is_traced
from ..._core.stacks import Members
from ..._core.task import with_no_table
from ..freshness import fresh_trace, is_ours
from ..run import Problem
from ..streams import first_draws
from ..traced import TracedRun

_RUNS_TRIED, _MOST_ROUNDS_TRIED = 16, 500
_VARIES = "varies"


def require_fields_that_follow(policy: Policy, env: Environment, task: Task) -> None:
    """Refuse to reorder the actions under a table that is indexed by them and would stay put.

    A table that only happens to be as long is told apart by tracing with one action more.

    Args:
        policy: One policy or a stack.
        env: One instance, and `task` is its own.
    """
    if is_ours(jax.tree.structure(policy)) or task.actions < 2:
        return
    actions, one = task.actions, Members.of_policy(policy).member(0)
    pairs = zip(_undeclared_fields(one), _undeclared_fields(policy), strict=True)
    tables = {
        id(leaf): name
        for (name, value), (_, stacked) in pairs
        for leaf, whole in zip(jax.tree.leaves(value), jax.tree.leaves(stacked), strict=True)
        if actions in np.shape(leaf) and _tells_apart(whole, actions)
    }
    key = any_key()
    outcome = jax.eval_shape(functools.partial(_outcome, task=task), env, key)

    def indexed_tables(policy: Policy, task: Task) -> tuple[list[str], list[str]]:
        """Those that it holds or closes over, and those that it reads at a place that varies."""
        given = policy, task, outcome, np.int32(0), key
        fixed = len(jax.tree.leaves(given[:3]))
        names = [tables.get(id(leaf)) for leaf in jax.tree.leaves(given)[:fixed]]
        inputs = [frozenset([name] if name else []) for name in names] + [frozenset([_VARIES])] * 2
        held, read = _tables_in(fresh_trace(_first_rounds, *given)[0], inputs, actions)
        return [*filter(None, names), *held], read

    held, _ = indexed_tables(one, task)
    if not held:
        return
    longer = np.arange(actions + 1, dtype=np.int32) % actions
    if not task.has_table:
        task = with_no_table(task, rows=np.zeros(actions + 1))
    try:
        _, read = indexed_tables(one.reorder_actions(longer), task.reorder_actions(longer))
    except Exception:
        read = held
    if read:
        raise InputError(
            f"the actions cannot be reordered: {read[0]} has an entry for each action, and would "
            "not follow them. Make it a field declared with jaxcb.field(by_action=True), or with "
            "by_action=False if its entries are not the actions'. Ties are fair without a shuffle"
        )


def _undeclared_fields(policy: Policy) -> Iterator[tuple[str, object]]:
    kind = type(policy)
    is_trusted = kind.reorder_actions is not Policy.reorder_actions
    is_trusted |= kind.__module__.startswith("jaxcb.")
    for each in dataclasses.fields(policy):
        if each.name in kind._static_fields:
            continue
        value = getattr(policy, each.name)
        parts = jax.tree.leaves(value, is_leaf=lambda node: isinstance(node, Policy))
        for part in parts:
            if isinstance(part, Policy):
                yield from _undeclared_fields(part)
            elif not is_trusted and each.metadata.get("by_action") is None:
                yield f"{kind.__name__}.{each.name}", part


def _tells_apart(table: Array, actions: int) -> bool:
    """Whether it changes along an axis that is as long as the actions."""
    axes = [axis for axis, size in enumerate(np.shape(table)) if size == actions]
    if is_traced(table) or is_key(table):
        return bool(axes)
    return any(np.diff(np.asarray(table), axis=axis).any() for axis in axes)


def _outcome(env: Environment, key: Array, task: Task) -> Outcome:
    context, reward = env.step(env.init(key), jnp.int32(0), env.noise(key))[1]
    return Outcome(checked_context(env, task, context), jnp.asarray(reward, task.dtype))


def _first_rounds(policy: Policy, task: Task, outcome: Outcome, t: Array, key: Array) -> object:
    state = jax.tree.map(jnp.asarray, policy.init(task))
    choice = policy.act(state, task, t, key)
    state = policy.update(state, task, choice._replace(action=choice.action + t), outcome)
    return policy.act(state, task, t, key), policy.recommend(state, task)


def _tables_in(
    closed: ClosedJaxpr, inputs: list[frozenset[str]], actions: int
) -> tuple[list[str], list[str]]:
    """The constants as long as the actions, and the tables that are read at a place that varies."""
    held, read = [], []

    def constant(value: Array) -> frozenset[str]:
        if not _tells_apart(value, actions):
            return frozenset([_VARIES] if actions + 1 in np.shape(value) else [])
        held.append(f"an array of shape {np.shape(value)} that the policy's code reads")
        return frozenset(held[-1:])

    def apply(equation: JaxprEqn, operands: list[frozenset[str]]) -> Sequence[frozenset[str]]:
        name, flow = equation.primitive.name, jaxprs.control_flow(equation)
        if body := jaxprs.called(equation):
            return jaxprs.walk(body, operands, apply, constant)
        if isinstance(flow, jaxprs.Cond):
            for branch in flow.branches:
                jaxprs.walk(branch, operands[1:], apply, constant)
        elif flow is not None:
            given = operands[-len(flow.body.in_avals) :] if flow.body.in_avals else []
            jaxprs.walk(flow.body, given, apply, constant)
        elif name in ("gather", "dynamic_slice") and any(_VARIES in x for x in operands[1:]):
            read.extend(sorted(operands[0] - {_VARIES}))
        merged = frozenset().union(*operands)
        shapes = [getattr(each.aval, "shape", ()) for each in equation.outvars]
        return [
            (merged if actions in shape else merged & {_VARIES})
            | ({_VARIES} if actions + 1 in shape else set())
            for shape in shapes
        ]

    jaxprs.walk(closed, inputs, apply, constant)
    return held, read


def own_tie_break(traced: TracedRun, problem: Problem) -> str | None:
    """The line at which a user's own ranking of the actions settles ties by their order, if any.

    A few runs are played with such ties going to the last action, to see whether that matters.
    """
    if is_ours(jax.tree.structure(problem.policy)):
        return None
    actions = problem.task.actions
    lines = [
        line
        for equation, caller in jaxprs.with_callers(traced.loop.round.jaxpr)
        if (line := _ranking_line(equation, caller, actions))
    ]
    for line in dict.fromkeys(lines):
        if _share_of_runs_changed(traced, problem, line) > 1 / 4:
            return line
    return None


def _ranking_line(equation: JaxprEqn, caller: JaxprEqn | None, actions: int) -> str | None:
    name = equation.primitive.name
    if name not in ("argmax", "argmin", "best_action", "sort", "top_k"):
        return None
    if jaxprs.type_of(equation.invars[0]).shape[_axis_of(equation)] != actions:
        return None
    return jaxprs.users_line(equation, caller, depth=1 + (name == "best_action"))


def _axis_of(equation: JaxprEqn) -> int:
    params = equation.params
    return params["axes"][0] if "axes" in params else params.get("dimension", -1)


@functools.partial(Jitted, static_argnums=[2])
def _share_of_runs_changed(traced: TracedRun, problem: Problem, line: str) -> Array:
    actions = problem.task.actions

    def last_wins(equation: JaxprEqn, values: list[Array], caller: JaxprEqn | None) -> tuple | None:
        if _ranking_line(equation, caller, actions) != line:
            return None
        results = jaxprs.bind(equation, *(jnp.flip(x, _axis_of(equation)) for x in values))
        if equation.primitive.name != "sort":
            results[-1] = actions - 1 - results[-1]
        return results, None

    def is_changed(run: Array) -> Array:
        draws = first_draws(problem.seed, problem.instance, run, problem.ordered)
        leaves = jaxpr_as_fun(traced.start)(*jax.tree.leaves((problem, draws)))
        held = len(jax.tree.leaves(traced.shapes.setup))
        setup, form = leaves[:held], jax.tree.structure(traced.shapes.state)

        def play(t: Array, carry: tuple) -> tuple:
            usual = jaxpr_as_fun(traced.loop.round)(*setup, *carry[0], t)
            given = [*setup, *carry[1], t]
            other, _ = jaxprs.replayed(traced.loop.round, given, last_wins, None, lambda *_: None)
            counts = [jax.tree.unflatten(form, each).action_counts for each in (usual, other)]
            return usual, other, carry[2] | (counts[0] != counts[1]).any()

        rounds = jnp.minimum(problem.task.horizon, _MOST_ROUNDS_TRIED)
        first = leaves[held:], leaves[held:], jnp.bool_(False)
        return lax.fori_loop(np.int32(0), rounds, play, first)[2]

    return lax.map(is_changed, jnp.arange(_RUNS_TRIED, dtype=jnp.uint32)).mean()
