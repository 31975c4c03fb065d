"""Single steps of some runs, as a back end took them, for checking against plain JAX."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from .._core.pytree import leaf_names
from .block import Wave, of_lane
from .plan import Plan
from .recorder import recorder_for
from .traced import trace_draws


class Sample(NamedTuple):
    """A one-run jaxpr, what it was given, and what the back end made of that.

    Attributes:
        names: What each result is, for messages.
    """

    when: str
    program: Any
    inputs: list[Any]
    results: list[Any]
    names: list[str]


def samples(plan: Plan, played_by: str, rounds: Sequence[int]) -> Iterator[Sample]:
    """The start of the first block's runs, these rounds of them, and their last reports."""
    (backend,) = (each for each in plan.backends if each.name == played_by)
    traced, lanes = plan.traced, plan.layout.lanes(0)
    problem, runs = plan.problem_in(lanes), range(lanes.counts[0])
    wave = Wave(backend, traced, plan.problem.ordered)
    setup, state = wave.start(problem)
    is_first = np.arange(plan.layout.slots) == 0
    stops = np.outer(is_first, np.ones(recorder_for(plan).stops_per_call, np.int32))

    def advance(state: list[Any], t: int, stop: int) -> Any:
        return wave.advance(setup, state, is_first * np.int32(t), stops * stop)

    def of_run(leaves: list[Any], run: int) -> list[Any]:
        return of_lane(leaves, 0, run)

    names, draw = (
        leaf_names(traced.shapes.state),
        jaxpr_as_fun(trace_draws(plan.problem.ordered)[0]),
    )
    problem, fixed, after = jax.device_get((problem, setup, state))
    for run in runs:
        given = of_run(jax.tree.leaves(problem), run)
        one = jax.tree.unflatten(jax.tree.structure(problem), given)
        draws = draw(one.seed, one.instance, one.run)
        yield Sample(
            f"at the start of run {run}",
            traced.start,
            [*given, *draws],
            of_run([*fixed, *after], run),
            [*leaf_names(traced.shapes.setup), *names],
        )
    done = 0
    for t in rounds:
        before = advance(state, done, t).state
        state, done = advance(before, t, t + 1).state, t + 1
        before, after = jax.device_get((before, state))
        for run in runs:
            inputs = [*of_run([*fixed, *before], run), np.int32(t)]
            when = f"in round {t + 1} of run {run}"
            yield Sample(when, traced.loop.round, inputs, of_run(after, run), names)
    report = jax.device_get(advance(state, done, done).report)
    fault = jax.tree.unflatten(jax.tree.structure(traced.shapes.state), after).fault
    for run in runs:
        yield Sample(
            f"at the end of run {run}",
            traced.report,
            of_run([*fixed, *after], run),
            of_run([fault, *report], run),
            ["fault", *leaf_names(traced.shapes.report)],
        )
