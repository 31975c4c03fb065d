"""RAPS: a randomised search for the reward's parents, and then UCB on their values."""

import math
from types import ModuleType
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.cells import read_cell
from .._blocks.confidence import require_scale, reward_scale, round_number, settle_positive
from .._blocks.indices import best_action, choose
from .._blocks.rare import rarely
from .._blocks.recommending import best_supported
from .._blocks.sums import add_compensated
from .._blocks.tally import Tally
from .._blocks.threefry import uniform_pair
from .._core import checks
from .._core.contracts import Outcome, Policy, Task
from .._core.errors import GuaranteeWarning, InputError, warn_caller
from .._core.pytree import settle, unchecked_replace
from ._interventions import only_among, require_discrete_nodes, seen_values, settings_of

NOT_YET = -1
# Tests that need a greater change than this to fire are worth a warning.
_BLUNT = 0.5
# Plain in `validate`, and traced in a run.
_Number = Array | float


class _Tests(NamedTuple):
    """The rounds for each setting, and the changes that count, as shares of their ranges."""

    samples: _Number
    for_nodes: _Number
    for_reward: _Number


class _Search(NamedTuple):
    """Where the search stands. Its arrays have an entry for each node.

    Attributes:
        node: The one being probed.
        candidates: Those that the search for the next parent has left.
        ruled_out: Those that no later search takes up.
        ancestor: The latest in this search to move the reward.
        strides: The parents' values are the digits of a number below `assignments`.
    """

    node: Array
    candidates: Array
    ruled_out: Array
    ancestor: Array
    found_at: Array
    strides: Array
    assignments: Array
    probes: Array
    ended_at: Array

    @property
    def parents(self) -> Array:
        return self.found_at != NOT_YET


class _Probe(NamedTuple):
    """A probe tries each value of its node, under each assignment of the parents found.

    Attributes:
        step: How many of those settings are done.
        low, high: `[values, N + 1]`, the extremes under this assignment of each value's frequency
            at each node, and of the mean reward.
        moved: `[N + 1]`, whether the node has been seen to move each node, and the reward.
    """

    step: Array
    low: Array
    high: Array
    moved: Array


class _Plan(NamedTuple):
    """What changes only when a setting has had its rounds.

    Attributes:
        number: Of the setting, among all of the run's.
        places: `[A]`, the place of each action among the `options` that make the setting, or -1.
        candidates: `[A]`, the actions that UCB chooses among.
    """

    search: _Search
    probe: _Probe
    number: Array
    places: Array
    options: Array
    candidates: Array


class _Sample(NamedTuple):
    """The rounds of one setting. `counts` is `[values, N]`."""

    size: Array
    counts: Array
    total: Array
    excess: Array


class _State(NamedTuple):
    tests: _Tests
    plan: _Plan
    sample: _Sample
    tally: Tally
    rounds: Array


class _Choice(NamedTuple):
    action: Array
    # The number of the setting that it was drawn for, since its outcome may come late.
    setting: Array
    # With which `update` draws the next node.
    uniform: Array


class RAPS(Policy):
    """Randomised parent search, and then UCB on the values of the parents that it found.

    It probes a random candidate node, by setting it to each of its values for `samples` rounds.
    If the mean reward moves, only the nodes that moved too remain candidates, and otherwise those
    are dropped. When none remains, the last node to move the reward is a parent. It then searches
    again, under each assignment of the parents found, until no other node moves the reward.
    After that the index is `mean + scale * sqrt(2 log(t) / count)`.

    Given `gap` or `epsilon`, the tests are the authors'. For n nodes with the reward, of up to K
    values, and `L = log(8 n K (K + 1)^n / delta)`, they take
    `max(32 L (scale / gap)^2, 8 (L + log(n K)) / epsilon^2)` samples, and a change counts if it
    exceeds half of `gap` or `epsilon`. Given neither, they take `T^(2/3) / 4` samples, or fewer so
    that one parent is settled by half the horizon, and a change counts if Hoeffding's bound
    excludes chance. Weak effects may then be missed, so the search ends only when every other node
    has had a probe of its own with all the parents held.

    Where actions must set further nodes, it draws those at random in each round, from outside the
    candidates if it can. If no action can hold the parents and set one more node, the search ends,
    and UCB also tries the nodes that are not ruled out. With no parent found it tries all actions.
    It must see every node that it can set, and assumes that nothing hidden confounds the reward.

    A run's diagnostics are `parents`, a mask over `task.model.nodes`; `found_at`, the round in
    which each was found, or -1; `probes`; `search_rounds`, which is -1 if the search has not
    ended; and `undecided`, a mask of the nodes that may yet be parents.

    Attributes:
        parents: Stop at so many. By default their number is unknown.
        gap: The least change in the mean reward that setting an ancestor makes. Given `epsilon`
            alone, it is `epsilon * scale`.
        epsilon: The least change in the chance of some value of a node that setting an ancestor
            makes. Given `gap` alone, it is `gap / scale`.
        delta: The chance of error that the tests allow, in (0, 1).
        samples: The rounds for each setting, in place of the numbers above.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Konobeev, Etesami and Kiyavash (2023), with the constants of their program. It compares
        each setting with rounds that leave the node alone. Here the settings are compared with
        each other, which needs no such action.
    """

    # Its tests rest on its own draws of the further nodes.
    learns_from_logs: ClassVar[bool] = False
    _reads_nodes: ClassVar[bool] = True
    _plays_any_table: ClassVar[bool] = False

    parents: int | None = None
    gap: float | None = None
    epsilon: float | None = None
    delta: float = 0.01
    samples: int | None = None
    scale: float | None = None

    def __post_init__(self) -> None:
        for name in ("parents", "samples"):
            if (value := getattr(self, name)) is not None:
                settle(self, **{name: checks.whole_number(name, value, most=checks.MAX_HORIZON)})
        settle_positive(self, "gap", "epsilon", "scale")
        settle_positive(self, "delta", below=1)
        if self.epsilon is not None:
            checks.within("epsilon", self.epsilon, 0, 1)

    def validate(self, task: Task) -> None:
        require_discrete_nodes("raps", task)
        require_scale("raps", task, self.scale)
        _require_probes(task)
        low, high = task.reward_range
        scale = np.max(high - low) if self.scale is None else self.scale
        horizon = int(task.horizon)
        tests = self._tests(task, np.float64(horizon), scale, np)
        most_set = int((np.asarray(task.interventions) >= 0).sum(-1).max())
        longest = np.max(tests.samples) * self._most_settings(task, most_set)
        if longest > horizon:
            warn_caller(
                f"raps may not end its search within the horizon of {horizon:,}: with "
                f"{np.max(tests.samples):,.0f} samples of each setting it can take {longest:,.0f} "
                "rounds. A run that is still searching has search_rounds = -1",
                GuaranteeWarning,
            )
        elif np.max(tests.for_reward) > _BLUNT and not self._knows_effects:
            warn_caller(
                f"raps will miss most parents at a horizon of {horizon:,}: with "
                f"{np.min(tests.samples):,.0f} samples of each setting it sees only changes of "
                f"over {np.max(tests.for_reward):.0%} of the reward's range",
                GuaranteeWarning,
            )

    def init(self, task: Task) -> _State:
        """With no key, the first probe is of the first node."""
        return self._start(task, jnp.zeros((), task.dtype))

    def init_at_random(self, task: Task, key: Array) -> _State:
        return self._start(task, uniform_pair(key)[0])

    def act(self, state: _State, task: Task, t: Array, key: Array) -> _Choice:
        plan, tally, (for_action, for_node) = state.plan, state.tally, uniform_pair(key)
        width = reward_scale(task, self.scale) * jnp.sqrt(2 * jnp.log(round_number(task, t)))
        bound = tally.mean + width * tally.inverse_root
        index = jnp.where(tally.count > 0, bound, jnp.finfo(task.dtype).max)
        is_drawn = plan.places == _below(plan.options, for_action)
        index = jnp.where(is_drawn, jnp.inf, only_among(plan.candidates, index, task))
        return _Choice(best_action(index, task), plan.number, for_node)

    def update(self, state: _State, task: Task, choice: _Choice, outcome: Outcome) -> _State:
        plan, sample, rounds = state.plan, state.sample, state.rounds + 1
        counts = (choice.setting == plan.number) & (read_cell(plan.places, choice.action) >= 0)
        values = jnp.arange(len(sample.counts), dtype=jnp.int32)[:, None]
        larger = _Sample(
            sample.size + 1,
            sample.counts + (seen_values(task, outcome) == values).astype(jnp.int32),
            *add_compensated(sample.total, sample.excess, jnp.asarray(outcome.reward, task.dtype)),
        )
        sample = choose(counts, larger, sample)

        def next_setting(carry: tuple[_Plan, _Sample]) -> tuple[_Plan, _Sample]:
            plan, sample = carry
            search, size = plan.search, read_cell(_sizes(task), plan.search.node)
            probe = self._compared(
                plan.probe, plan.probe.step % size == 0, sample, state.tests, task
            )
            is_over = probe.step == size * search.assignments
            after = self._after_probe(plan, probe.moved, rounds, choice.uniform, task)
            search, probe = choose(is_over, (after, _new_probe(task)), (search, probe))
            plan = _Plan(
                search, probe, plan.number + 1, *_options(search, probe, task), plan.candidates
            )
            candidates = rarely(
                search.ended_at != NOT_YET, lambda _: _worth_playing(search, task), plan.candidates
            )
            return plan._replace(candidates=candidates), _new_sample(task)

        plan, sample = rarely(
            jnp.equal(sample.size, state.tests.samples), next_setting, (plan, sample)
        )
        return _State(state.tests, plan, sample, state.tally.add(choice.action, outcome), rounds)

    def recommend(self, state: _State, task: Task) -> Array | None:
        return best_supported(state.tally, task, self.scale)

    def diagnostics(self, state: _State, task: Task) -> dict[str, Array]:
        search = state.plan.search
        return {
            "parents": search.parents,
            "found_at": search.found_at,
            "probes": search.probes,
            "search_rounds": search.ended_at,
            "undecided": ~search.parents & ~search.ruled_out,
        }

    @property
    def _knows_effects(self) -> bool:
        return self.gap is not None or self.epsilon is not None

    def _most_settings(self, task: Task, most_set: float = math.inf) -> float:
        """In the longest search for `parents`, or else for one and then in vain for a second."""
        sizes = sorted(task.model.node_sizes, reverse=True)
        searches = int(min(self.parents or 2, len(sizes), most_set))
        return sum(
            math.prod(map(float, sizes[:held])) * sum(sizes[held:]) for held in range(searches)
        )

    def _tests(self, task: Task, horizon: _Number, scale: _Number, numeric: ModuleType) -> _Tests:
        nodes, values = len(task.model.node_sizes) + 1, max(task.model.node_sizes)
        surprise = -numeric.log(self.delta)
        if (gap := self.epsilon if self.gap is None else self.gap / scale) is not None:
            epsilon = gap if self.epsilon is None else self.epsilon
            level = math.log(8 * nodes * values) + nodes * math.log(values + 1) + surprise
            for_nodes = 8 * (level + math.log(nodes * values)) / epsilon**2
            needed = numeric.ceil(numeric.maximum(32 * level / gap**2, for_nodes))
            return _Tests(self.samples or needed, epsilon / 2, gap / 2)
        settings = self._most_settings(task)
        fitting = numeric.minimum(horizon ** (2 / 3) / 4, horizon / (2 * settings))
        samples = self.samples or numeric.maximum(numeric.floor(fitting), 1)
        # Two means of so many samples differ by x with a chance of at most 2 exp(-samples x^2).
        change = numeric.sqrt((math.log(settings * values) + surprise) / samples)
        return _Tests(samples, change, change)

    def _start(self, task: Task, uniform: Array) -> _State:
        horizon, scale = task.horizon.astype(task.dtype), reward_scale(task, self.scale)
        tests = self._tests(task, horizon, scale, jnp)
        samples, *changes = (jnp.asarray(each, task.dtype) for each in tests)
        samples = jnp.minimum(samples, checks.MAX_HORIZON).astype(jnp.int32)
        settable = (settings_of(task) >= 0).any(0)
        none, zero, one = jnp.int32(NOT_YET), jnp.int32(0), jnp.int32(1)
        search = _Search(
            node=_draw(settable, uniform),
            candidates=settable,
            ruled_out=~settable,
            ancestor=none,
            found_at=jnp.full(len(settable), none),
            strides=jnp.full(len(settable), one),
            assignments=one,
            probes=zero,
            ended_at=none,
        )
        probe, every = _new_probe(task), jnp.ones(task.actions, bool)
        plan = _Plan(search, probe, zero, *_options(search, probe, task), every)
        return _State(
            _Tests(samples, *changes), plan, _new_sample(task), Tally.by_action(task), zero
        )

    def _compared(
        self, probe: _Probe, is_first: Array, sample: _Sample, tests: _Tests, task: Task
    ) -> _Probe:
        """The probe after one more setting, which `is_first` under its assignment or not."""
        reward = jnp.full((len(sample.counts), 1), sample.total / reward_scale(task, self.scale))
        sums = jnp.concatenate([sample.counts.astype(task.dtype), reward], 1)
        means = sums / sample.size.astype(task.dtype)
        low = jnp.where(is_first, means, jnp.minimum(probe.low, means))
        high = jnp.where(is_first, means, jnp.maximum(probe.high, means))
        is_reward = np.arange(len(probe.moved)) == len(probe.moved) - 1
        moved = (high - low).max(0) > jnp.where(is_reward, tests.for_reward, tests.for_nodes)
        return _Probe(probe.step + 1, low, high, probe.moved | moved)

    def _after_probe(
        self, plan: _Plan, moved: Array, rounds: Array, uniform: Array, task: Task
    ) -> _Search:
        search, is_set = plan.search, settings_of(task) >= 0
        nodes = jnp.arange(len(search.candidates), dtype=jnp.int32)
        is_probed, descendants, is_ancestor = nodes == search.node, moved[:-1], moved[-1]
        candidates = search.candidates & ~is_probed & (descendants == is_ancestor)
        # A probe that had to set other candidates cut some paths, and may show less than `gap`.
        was_set = (is_set & (plan.places >= 0)[:, None]).any(0)
        is_sure = self._knows_effects & ~(was_set & search.candidates & ~is_probed).any()
        cleared = is_probed | (descendants & is_sure)
        ruled_out = search.ruled_out | (cleared & ~is_ancestor)
        ancestor = jnp.where(is_ancestor, search.node, search.ancestor)

        is_over = ~candidates.any()
        is_new = is_over & (nodes == ancestor)
        found_at = jnp.where(is_new, rounds, search.found_at)
        parents = found_at != NOT_YET
        can_probe = (is_set & (is_set | ~parents).all(1, keepdims=True)).any(0)
        if not self._knows_effects:
            # An effect that was too weak to see may be plain with the new parent held.
            ruled_out &= ~(is_new.any() & can_probe)
        if self.parents is not None:
            ruled_out |= parents.sum(dtype=jnp.int32) == self.parents
        candidates = jnp.where(is_over, can_probe & ~parents & ~ruled_out, candidates)
        return _Search(
            node=_draw(candidates, uniform),
            candidates=candidates,
            ruled_out=ruled_out,
            ancestor=jnp.where(is_over, NOT_YET, ancestor),
            found_at=found_at,
            strides=jnp.where(is_new, search.assignments, search.strides),
            assignments=search.assignments * jnp.where(is_new, _sizes(task), 1).max(),
            probes=search.probes + 1,
            ended_at=jnp.where(candidates.any(), NOT_YET, rounds),
        )


def _sizes(task: Task) -> Array:
    return jnp.asarray(task.model.node_sizes, jnp.int32)


def _new_sample(task: Task) -> _Sample:
    sizes, zero = task.model.node_sizes, jnp.zeros((), task.dtype)
    return _Sample(jnp.int32(0), jnp.zeros((max(sizes), len(sizes)), jnp.int32), zero, zero)


def _new_probe(task: Task) -> _Probe:
    sizes = task.model.node_sizes
    zeros = jnp.zeros((max(sizes), len(sizes) + 1), task.dtype)
    return _Probe(jnp.int32(0), zeros, zeros, jnp.zeros(len(sizes) + 1, bool))


def _options(search: _Search, probe: _Probe, task: Task) -> tuple[Array, Array]:
    """The places of the actions that make the probe's next setting, and their number.

    A path from the probed node to the parent sought runs through candidates, so the options set
    as few of those as they can, and then as few nodes. Any others that they set have one law under
    all of the node's values, and so cannot pass for an effect.
    """
    settings, sizes = settings_of(task), _sizes(task)
    is_probed = jnp.arange(len(sizes), dtype=jnp.int32) == search.node
    assignment, value = jnp.divmod(probe.step, read_cell(sizes, search.node))
    wanted = jnp.where(is_probed, value, assignment // search.strides % sizes)
    fits = ((settings == wanted) | ~(is_probed | search.parents)).all(1)
    weights = 1 + len(sizes) * search.candidates.astype(jnp.int32)
    costs = jnp.where(settings >= 0, weights, 0).sum(1, dtype=jnp.int32)
    least = jnp.where(fits, costs, np.iinfo(np.int32).max).min()
    return _numbered(fits & (costs == least) & (search.ended_at == NOT_YET))


def _worth_playing(search: _Search, task: Task) -> Array:
    """`[A]`, one action for each way to set the nodes that matter, with the fewest other nodes."""
    settings, actions = settings_of(task), jnp.arange(task.actions, dtype=jnp.int32)
    is_set, matters = settings >= 0, search.parents | ~search.ruled_out
    # Setting every parent is best. With some unknown, leaving the known ones alone may be.
    may_be_best = (is_set | ~search.parents).all(1) | (matters != search.parents).any()
    left_alone, whole = (~is_set).sum(1, dtype=jnp.int32), unchecked_replace(task, retired=None)

    def take_one(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        taken, waiting = carry
        action = best_action(jnp.where(waiting, left_alone, -1), whole)
        differs = ((settings != read_cell(settings, action)) & matters).any(1)
        return taken | (actions == action), waiting & differs

    has_parent = search.parents.any()
    first = jnp.full(task.actions, ~has_parent), may_be_best & has_parent
    return lax.while_loop(lambda carry: carry[1].any(), take_one, first)[0]


def _numbered(mask: Array) -> tuple[Array, Array]:
    """Each true entry's place among them, with -1 for the others, and their number."""

    # A cumulative sum would take the round off the CPU's fast path.
    def number(count: Array, is_true: Array) -> tuple[Array, Array]:
        return count + is_true.astype(jnp.int32), jnp.where(is_true, count, -1)

    count, places = lax.scan(number, jnp.int32(0), mask)
    return places, count


def _below(count: Array, uniform: Array) -> Array:
    """A whole number below `count`, or 0 if there is none."""
    drawn = (uniform * count.astype(uniform.dtype)).astype(jnp.int32)
    return jnp.maximum(jnp.minimum(drawn, count - 1), 0)


def _draw(mask: Array, uniform: Array) -> Array:
    places, count = _numbered(mask)
    return best_action((places == _below(count, uniform)).astype(jnp.int32))


def _require_probes(task: Task) -> None:
    sizes, tables = np.array(task.model.node_sizes), np.asarray(task.interventions)
    names = np.array(task.model.nodes or range(tables.shape[-1]), str)
    if len(names) != len(sizes):
        raise InputError(
            "raps follows an effect from node to node, so it must see every node that an action "
            f"sets: add {', '.join(names[len(sizes) :]) or 'them'} to the context"
        )
    distinct = {each.tobytes(): each for each in tables.reshape(-1, *tables.shape[-2:])}
    for table in distinct.values():
        rows, repeats = np.unique(table, axis=0, return_counts=True)
        if (repeats > 1).any():
            raise InputError("raps tells actions apart by what they set, and two set the same")
        for is_set, count in zip(*np.unique(rows >= 0, axis=0, return_counts=True), strict=True):
            if count != (ways := math.prod(sizes[is_set].tolist())):
                raise InputError(
                    "raps compares the values of a node with all else equal, so it needs every "
                    f"way to set {', '.join(names[is_set])}, and the actions have {count} of {ways}"
                )
