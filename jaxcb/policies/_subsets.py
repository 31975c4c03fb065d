"""UCB on a random subset of the interventions, for a graph that the learner is not told."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .._blocks.categorical import invert
from .._blocks.cells import read_cell, write_cells
from .._blocks.confidence import (
    log_horizon,
    require_scale,
    reward_scale,
    round_number,
    settle_positive,
)
from .._blocks.indices import best_action
from .._blocks.rare import rarely
from .._blocks.recommending import best_supported
from .._blocks.sums import add_compensated
from .._blocks.tallies import tally_of_size
from .._blocks.tally import Tally
from .._blocks.threefry import uniform_pair
from .._core import checks
from .._core.contracts import Choice, Outcome, Policy, Task
from .._core.pytree import settle, unchecked_replace
from .._core.task import with_tie_order
from ._interventions import only_among, require_discrete_nodes, seen_values, settings_of

# No horizon has room for more phases to finish.
_MIXTURES = 15
_LONGEST = np.iinfo(np.int32).max


class _Order(NamedTuple):
    """The order in which a run drew the actions, which also settles its ties."""

    actions: Array
    ranks: Array

    @classmethod
    def of(cls, task: Task) -> "_Order":
        if task.tie_order is None:
            return cls(*[jnp.arange(task.actions, dtype=jnp.int32)] * 2)
        return cls(task.tie_order, task.tie_ranks)

    def best(self, index: Array, task: Task) -> Array:
        ordered = unchecked_replace(task, tie_order=self.actions, tie_ranks=self.ranks)
        return best_action(index, ordered)


class _Shared(NamedTuple):
    """The rewards credited to each action, played or not."""

    size: Array
    total: Array
    excess: Array


class _SubsetState(NamedTuple):
    order: _Order
    candidates: Array
    node_sets: Array
    shared: _Shared
    played: Tally


class SubsetUCB(Policy):
    """UCB on enough random actions that one is likely to set the reward's parents as it should.

    Where actions set m of n nodes with v values each, and the reward has k parents, it draws
    `ceil(v^k binom(n, k) / binom(m, k) * log(T) / 2)` candidates, or takes every action if m < k.
    Their index is `mean + scale * sqrt(c log(T) / count)` with `c = exploration / binom(n, m)`,
    and untried ones go first. A reward is credited to every candidate whose settings were seen,
    whether they were set or arose by themselves, so a hidden confounder can mislead it.

    For other sets of actions, the factor of `log(T) / 2` is the number of actions over the fewest
    that set any k nodes in one way, and m is the most that one sets. An action that sets fewer
    than `min(k, m)` nodes learns only from its own rounds. It recommends from own rounds alone.

    A run's diagnostic is `candidates`, a mask over the actions.

    Attributes:
        parents: k. The parents must be among the nodes that actions set.
        exploration: The numerator of c. The default is the authors', and has no theorem.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Shahverdikondori, Etesami and Kiyavash (2026), as their program does it for a known k.
    """

    diagnostics_by_action: ClassVar[tuple[str, ...]] = ("candidates",)
    _reads_nodes: ClassVar[bool] = True
    _plays_any_table: ClassVar[bool] = False

    parents: int = 1
    exploration: float = 0.1
    scale: float | None = None

    def __post_init__(self) -> None:
        settle(self, parents=checks.whole_number("parents", self.parents))
        settle_positive(self, "exploration", "scale")

    def validate(self, task: Task) -> None:
        require_discrete_nodes("subset-ucb", task)
        require_scale("subset-ucb", task, self.scale)

    def init(self, task: Task) -> _SubsetState:
        """With no key, the candidates are the first in the task's order of preference."""
        wanted = task.actions / _fewest_covering(task, self.parents) * log_horizon(task) / 2
        order, zeros = _Order.of(task), jnp.zeros(task.actions, task.dtype)
        return _SubsetState(
            order=order,
            # At T = 1, no covering action gives infinity times 0, and that takes them all too.
            candidates=~(order.ranks.astype(task.dtype) >= jnp.maximum(wanted, 1)),
            node_sets=_node_sets(task),
            shared=_Shared(zeros.astype(jnp.int32), zeros, zeros),
            played=Tally.by_action(task),
        )

    def init_at_random(self, task: Task, key: Array) -> _SubsetState:
        state = self.init(_in_random_order(task, key))
        order = jax.tree.map(
            lambda own, drawn: jnp.where(state.candidates.all(), own, drawn),
            *(_Order.of(task), state.order),
        )
        return state._replace(order=order)

    def act(self, state: _SubsetState, task: Task, t: Array, key: Array) -> Choice:
        level = self.exploration / state.node_sets * log_horizon(task)
        count = jnp.maximum(state.shared.size, 1).astype(task.dtype)
        bound = state.shared.total / count + reward_scale(task, self.scale) * jnp.sqrt(
            level / count
        )
        index = jnp.where(state.shared.size > 0, bound, jnp.inf)
        return Choice(state.order.best(only_among(state.candidates, index, task), task))

    def update(
        self, state: _SubsetState, task: Task, choice: Choice, outcome: Outcome
    ) -> _SubsetState:
        settings, values = settings_of(task), seen_values(task, outcome)
        if len(values) < settings.shape[1]:
            # A node that is not seen is known only when it is set.
            values = jnp.concatenate([values, read_cell(settings[:, len(values) :], choice.action)])
        sizes = (settings >= 0).sum(1, dtype=jnp.int32)
        may_share = sizes >= jnp.minimum(self.parents, sizes.max())
        was_seen = ((settings.T < 0) | (values[:, None] == settings.T)).all(0)
        is_own = jnp.arange(task.actions, dtype=jnp.int32) == choice.action
        credited = is_own | (may_share & was_seen)
        count, total, excess = state.shared
        reward = jnp.where(credited, jnp.asarray(outcome.reward, task.dtype), 0)
        shared = _Shared(
            count + credited.astype(jnp.int32), *add_compensated(total, excess, reward)
        )
        return state._replace(shared=shared, played=state.played.add(choice.action, outcome))

    def recommend(self, state: _SubsetState, task: Task) -> Array | None:
        return best_supported(state.played, task, self.scale)

    def diagnostics(self, state: _SubsetState, task: Task) -> dict[str, Array]:
        return {"candidates": state.candidates}


class _Phase(NamedTuple):
    """The present phase, and the mixtures that the earlier ones have left.

    Attributes:
        number: From 0, which makes it the number of mixtures.
        size: How many candidates it may hold.
        plays: `[A]`, its rounds so far that went to each action or to one listed before it.
        mixtures: `[_MIXTURES, A]`, the `plays` of each finished phase.
    """

    number: Array
    length: Array
    size: Array
    candidates: Array
    plays: Array
    mixtures: Array


class _ShrinkingState(NamedTuple):
    order: _Order
    node_sets: Array
    by_action: Tally
    # Its last entry takes the rounds in which no mixture was chosen.
    by_mixture: Tally
    phase: _Phase


class _MixtureChoice(NamedTuple):
    action: Array
    mixture: Array
    # What the mixture drew. A log may put another action in its place, which is not its doing.
    drawn: Array


class ShrinkingSubsetUCB(Policy):
    """UCB on a random subset of the actions that halves in each phase. It needs no k.

    With `r = ceil(log2 sqrt(T))`, phase i = 1, 2, ... holds `2^(r - i + 1)` actions and lasts
    `2^(r + i) ceil(v n / m)` rounds, where actions set at most m of n nodes with v values each on
    average. The first actions are random, and later ones have the best means so far. Each finished
    phase leaves a mixture, which plays the action of one of its rounds at random.

    The index of an action or a mixture in round t is `mean + scale * sqrt(c max(1, log t) / count)`
    with `c = exploration / binom(n, m)`, or the greatest reward if it is untried.

    A run's diagnostics are `phase` and `candidates`, a mask over the actions, as it ends.

    Attributes:
        exploration: The numerator of c. The default is the authors', and has no theorem.
        scale: The width of the reward range, which is the default. Unbounded rewards need it.

    Reference:
        Shahverdikondori, Etesami and Kiyavash (2026), as their program does it for an unknown k.
    """

    diagnostics_by_action: ClassVar[tuple[str, ...]] = ("candidates",)
    _reads_nodes: ClassVar[bool] = True
    _plays_any_table: ClassVar[bool] = False

    exploration: float = 0.1
    scale: float | None = None

    def __post_init__(self) -> None:
        settle_positive(self, "exploration", "scale")

    def validate(self, task: Task) -> None:
        require_discrete_nodes("shrinking-subset-ucb", task)
        require_scale("shrinking-subset-ucb", task, self.scale)

    def init(self, task: Task) -> _ShrinkingState:
        """With no key, the candidates are the first in the task's order of preference."""
        settings, order = settings_of(task), _Order.of(task)
        r = (task.horizon > 4 ** np.arange(16, dtype=np.int32)).sum(dtype=jnp.int32)
        pairs, most = (settings.max(0) + 1).sum(dtype=jnp.int32), _most_set(settings)
        length = jnp.minimum((pairs + most - 1) // most, _LONGEST >> (r + 1)) << (r + 1)
        mixtures = jnp.zeros((_MIXTURES, task.actions), jnp.int32)
        return _ShrinkingState(
            order=order,
            node_sets=_node_sets(task),
            by_action=Tally.by_action(task),
            by_mixture=tally_of_size(task, _MIXTURES + 1),
            phase=_Phase(jnp.int32(0), length, 1 << r, order.ranks < 1 << r, mixtures[0], mixtures),
        )

    def init_at_random(self, task: Task, key: Array) -> _ShrinkingState:
        return self.init(_in_random_order(task, key))

    def act(self, state: _ShrinkingState, task: Task, t: Array, key: Array) -> _MixtureChoice:
        level = self.exploration / state.node_sets * jnp.maximum(1, jnp.log(round_number(task, t)))
        width, phase = reward_scale(task, self.scale) * jnp.sqrt(level), state.phase
        of_actions, of_mixtures = (
            jnp.where(
                tally.count > 0, tally.mean + width * tally.inverse_root, task.reward_range[1]
            )
            for tally in (state.by_action, state.by_mixture)
        )
        action = state.order.best(only_among(phase.candidates, of_actions, task), task)
        exists = jnp.arange(_MIXTURES, dtype=jnp.int32) < phase.number
        of_mixtures = jnp.where(exists, of_mixtures[:-1], -jnp.inf)
        mixture = jnp.maximum(best_action(of_mixtures), 0)
        drawn = _draw_from_mixture(phase.mixtures, mixture, uniform_pair(key)[0])
        mixes = (action >= 0) & (of_mixtures.max() > read_cell(of_actions, action))
        if task.retired is not None:
            mixes &= ~read_cell(task.retired, drawn)
        return _MixtureChoice(
            jnp.where(mixes, drawn, action), jnp.where(mixes, mixture, _MIXTURES), drawn
        )

    def update(
        self, state: _ShrinkingState, task: Task, choice: _MixtureChoice, outcome: Outcome
    ) -> _ShrinkingState:
        by_action = state.by_action.add(choice.action, outcome)
        mixture = jnp.where(choice.action == choice.drawn, choice.mixture, _MIXTURES)
        is_later = jnp.arange(task.actions, dtype=jnp.int32) >= choice.action
        phase = state.phase._replace(plays=state.phase.plays + is_later.astype(jnp.int32))
        is_over = (phase.plays[-1] == phase.length) & (phase.number < _MIXTURES)
        return state._replace(
            by_action=by_action,
            by_mixture=state.by_mixture.add(mixture, outcome),
            phase=rarely(is_over, lambda p: _next_phase(p, by_action, state.order, task), phase),
        )

    def recommend(self, state: _ShrinkingState, task: Task) -> Array | None:
        return best_supported(state.by_action, task, self.scale)

    def diagnostics(self, state: _ShrinkingState, task: Task) -> dict[str, Array]:
        return {"phase": state.phase.number + 1, "candidates": state.phase.candidates}


def _next_phase(phase: _Phase, tally: Tally, order: _Order, task: Task) -> _Phase:
    size, actions = jnp.maximum(phase.size // 2, 1), jnp.arange(task.actions, dtype=jnp.int32)
    # Untried actions make up any shortfall, in their random order.
    means = jnp.where(tally.count > 0, tally.mean, jnp.finfo(task.dtype).min)

    def take_best(_: Array, taken: Array) -> Array:
        return taken | (actions == order.best(jnp.where(taken, -jnp.inf, means), task))

    return _Phase(
        number=phase.number + 1,
        length=2 * jnp.minimum(phase.length, _LONGEST // 2),
        size=size,
        candidates=lax.fori_loop(0, jnp.minimum(size, task.actions), take_best, actions < 0),
        plays=jnp.zeros_like(phase.plays),
        mixtures=write_cells(phase.number, [phase.mixtures], [phase.plays])[0],
    )


def _draw_from_mixture(mixtures: Array, mixture: Array, uniform: Array) -> Array:
    actions, cumulative = mixtures.shape[1], mixtures.ravel()
    rounds = read_cell(cumulative, (mixture + 1) * actions - 1)
    chosen = jnp.minimum((uniform * rounds.astype(uniform.dtype)).astype(jnp.int32), rounds - 1)
    return invert(cumulative, mixture * actions, actions, chosen, actions)


def _in_random_order(task: Task, key: Array) -> Task:
    actions = jnp.arange(task.actions, dtype=jnp.int32)
    return with_tie_order(task, jax.random.permutation(key, actions))


def _most_set(settings: Array) -> Array:
    return (settings >= 0).sum(1, dtype=jnp.int32).max()


def _node_sets(task: Task) -> Array:
    """`binom(n, m)`. A list of chosen actions cannot have more sets of nodes than actions."""
    settings = settings_of(task)
    nodes = (settings >= 0).any(0).sum().astype(task.dtype)
    taken = jnp.arange(settings.shape[1], dtype=jnp.int32)
    ratios = (nodes - taken.astype(task.dtype)) / (taken + 1).astype(task.dtype)
    count = jnp.exp(jnp.log(jnp.where(taken < _most_set(settings), ratios, 1)).sum())
    return jnp.minimum(jnp.round(count), task.actions)


def _fewest_covering(task: Task, parents: int) -> Array:
    """However `parents` nodes are to be set, at least so many actions do it.

    Only sizes of action at which every possible action is on offer are counted. The nodes with
    the most values are the hardest to cover.
    """
    settings = settings_of(task)
    sizes = jnp.arange(settings.shape[1] + 1, dtype=jnp.int32)
    offered = ((settings >= 0).sum(1, dtype=jnp.int32) == sizes[:, None]).sum(1).astype(task.dtype)
    values = jnp.sort(settings.max(0) + 1).astype(task.dtype)

    def with_node(ways: Array, choices: Array) -> tuple[Array, Array]:
        """`ways[j]` is the number of ways to set j of the nodes so far."""
        more = ways + choices * jnp.pad(ways[:-1], (1, 0))
        return jnp.minimum(more, checks.MAX_ACTIONS + 1), ways

    possible, before = lax.scan(with_node, (sizes == 0).astype(task.dtype), values)
    if parents > len(values):
        return jnp.zeros((), task.dtype)
    covering = jnp.pad(before[-parents, :-parents], (parents, 0))
    return jnp.where((offered == possible) & (offered > 0), covering, 0).sum()
