"""Environments from Bayesian networks. `jaxcb.causal` is imported late, since networkx is slow."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import checks
from .._core.errors import InputError
from ._rewards import Bernoulli, Empirical, Gaussian, RewardLaw
from ._sampled_network import SampledNetwork
from ._structure import Structure
from ._tabular import TabularEnvironment

if TYPE_CHECKING:
    from ..causal import BanditTables, Network, Problem
    from ..causal._actions import Combine, Intervene
    from ..causal._names import Names
    from ..causal._tables import Reward


def from_network(
    network: "Network",
    *,
    intervene: "Intervene",
    context: "Names",
    reward: "Reward",
    include_null: bool = True,
    combine: "Combine" = "single",
    reward_range: tuple[float, float] | None = None,
    sampled: bool | None = None,
) -> Any:
    """The exact environment whose actions are interventions on a Bayesian network.

    Args:
        network: From `read_network`, or built with `jaxcb.causal`.
        intervene: Nodes, each of which may be set to any of its states, or interventions as
            mappings from node to state.
        context: The nodes seen after acting, which may be intervened on too. The last runs fastest.
        reward: `(node, state)` pays 1 in that state and 0 in the others. `(node, values)` pays a
            value per state, given as a mapping or as a list in the order of the states.
        include_null: Whether to put the action that sets nothing first, unless `{}` is listed.
        combine: An action sets one of the nodes (`"single"`), all of them (`"joint"`), or any of
            them (`"subsets"`); or one of their minimal (`"mis"`) or possibly-optimal (`"pomis"`)
            sets, as `jaxcb.causal.intervention_sets` gives them. With those two, the action that
            sets nothing is there only if the empty set is one of the sets. With a number, an action
            sets exactly that many.
        reward_range: The range that learners are told. By default it is [0, 1] if that holds the
            reward's values, and otherwise runs from the least of them to the greatest.
        sampled: Whether to draw the nodes one by one, with no table of marginals. The context is
            then an array with the number of each context node's state. By default only if the
            contexts are too many to list. The actions' means are exact either way, and
            `task.node_values` reads either form.

    Returns:
        An `Environment`, which is a `TabularEnvironment` unless it is sampled.

    Example:
        ```python
        network = jaxcb.causal.make_problem("asia").network
        env = jaxcb.from_network(
            network, intervene=["smoke"], context=["bronc", "either"], reward=("dysp", "no")
        )
        print(env.action_labels, env.action_means())
        ```
    """
    from ..causal import tabulate
    from ..causal._actions import ActionSet, reusable
    from ..causal._graph import observed_nodes
    from ..causal._network import check_network
    from ..causal._tables import reward_values

    check_network(network)
    intervene = reusable(intervene)
    context = observed_nodes(network.graph, context, "context")
    actions = ActionSet(network, intervene, include_null, combine, reward).count()
    contexts = math.prod(len(network.states(node)) for node in context)
    form_was_asked = sampled is not None
    if sampled is None:
        sampled = contexts > checks.MAX_CONTEXTS or actions * contexts > checks.MAX_CELLS
    checks.table_size(actions, 1 if checks.flag("sampled", sampled) else contexts)
    tables = tabulate(
        network,
        intervene=intervene,
        context=() if sampled else context,
        reward=reward,
        include_null=include_null,
        combine=combine,
    )
    low, high = _checked_range(tables.reward_values, reward_range)
    if sampled:
        node, values, indicator = reward_values(network, reward)
        return SampledNetwork.of(network, context, (node, indicator @ values), tables, (low, high))
    return TabularEnvironment(
        tables.marginals,
        tables.means,
        _reward_law(tables, low, high),
        action_labels=tables.action_labels,
        context_labels=tables.context_labels,
        told_structure=Structure.of(network, context, tables.interventions, form_was_asked),
    )


def _checked_range(values: np.ndarray, reward_range: Any) -> tuple[float, float]:
    low, high = checks.reward_range(
        _natural_range(values) if reward_range is None else reward_range
    )
    if values[0] < low or values[-1] > high or not np.isfinite([low, high]).all():
        raise InputError(
            f"reward_range must be finite and hold the rewards, which run from {values[0]:g} to "
            f"{values[-1]:g}, got {reward_range!r}"
        )
    return low, high


def _reward_law(tables: "BanditTables", low: float, high: float) -> RewardLaw:
    values = tables.reward_values
    if (low, high) == (0, 1) and np.isin(values, (0, 1)).all():
        return Bernoulli()
    possible = tables.reward_probabilities > 0
    running = tables.reward_probabilities.cumsum(-1)
    lengths = possible.sum(-1)
    return Empirical(
        values=np.broadcast_to(values, possible.shape)[possible],
        cumulative=(running / running[..., -1:])[possible],
        starts=lengths.cumsum().reshape(lengths.shape) - lengths,
        lengths=lengths,
        low=low,
        high=high,
    )


def _natural_range(values: np.ndarray) -> tuple[float, float]:
    low, high = values[0], values[-1]
    if low == high or (low >= 0 and high <= 1):
        return min(low, 0.0), max(high, 1.0)
    return low, high


def asia() -> TabularEnvironment:
    """Lauritzen and Spiegelhalter's chest clinic, with bronc and either as the context."""
    return _built_in("asia")


def lu_email() -> TabularEnvironment:
    """The e-mail campaign of Lu et al. (2020): 80 actions and 12 contexts."""
    return _built_in("lu-email")


def lu_linear() -> TabularEnvironment:
    """The linear problem of Lu et al. (2020): 256 actions, 16 contexts and Gaussian noise."""
    return _built_in("lu-linear")


def lee_bareinboim(*, task: int = 2, combine: "Combine" = "single") -> TabularEnvironment:
    """The three tasks of Lee and Bareinboim (2018), on where to intervene.

    The context is the reward's observed parents. In tasks 2 and 3 a hidden cause keeps it from
    being benign. The best means of all are 1, 0.773 and 0.7996928.

    Args:
        task: 1, 2 or 3.
        combine: As in `from_network`. The paper compares `"pomis"`, `"mis"`, `"subsets"` (brute
            force) and `"joint"` (all at once, with no action that observes).
    """
    return _built_in("lee-bareinboim", task=task, combine=combine)


def _built_in(name: str, **options: Any) -> TabularEnvironment:
    from ..causal import make_problem

    return from_problem(make_problem(name, **options))


def from_problem(problem: "Problem") -> TabularEnvironment:
    """A problem's environment, with its Gaussian noise if it has any."""
    env = from_network(problem.network, sampled=False, **problem.arguments)
    if not problem.reward_noise:
        return env
    # The Gaussian law keeps only a cell's mean, so any other randomness would be lost.
    if env.rewards.fixes_means:
        is_random = env.rewards.lengths > 1
    else:
        is_random = (env.means > 0) & (env.means < 1)
    if (is_random & (env.marginals > 0)).any():
        raise InputError(
            f"{problem.network.name} has Gaussian noise, which needs a context that determines the "
            "rest of the reward. To leave the noise out, use the problem's network"
        )
    return env.replace(rewards=Gaussian(problem.reward_noise))
