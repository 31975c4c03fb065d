"""The action set that `intervene`, `combine` and `include_null` describe."""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations, product
from typing import Any, Literal

import numpy as np

from .._core.errors import InputError, unknown_name
from .._core.plain import whole_number
from . import _limits
from ._intervention_sets import KINDS, Projection
from ._models import Model, graph_of, reward_node
from ._names import as_list, as_name, as_names, assignment, brief, known_name
from ._network import Network

Intervention = dict[str, str]
Intervene = str | Iterable[str | Mapping[str, Any]]
Combine = Literal["single", "joint", "subsets", "mis", "pomis"] | int

_COMBINATIONS = ("single", "joint", "subsets", *KINDS)
_EXPECTED = "a list of nodes, or of mappings from node to state"


def reusable(intervene: Intervene) -> Intervene:
    """`intervene` in a form that can be read twice, which an iterator cannot."""
    if isinstance(intervene, str):
        return intervene
    return as_list(intervene, "intervene", _EXPECTED)


def action_label(intervention: Intervention) -> str:
    return f"do({assignment(intervention, intervention.values())})" if intervention else "observe"


class ActionSet:
    """Checked arguments, and what the graphical tests need to know without listing the actions.

    Attributes:
        nodes: The nodes that some action sets.
        always_set: Those that every action sets.
        constant: Those that every action sets to the same state.
        has_null: Whether one action sets nothing.
        complete: Whether the other actions are all the ways to set all of `nodes` at once.
    """

    def __init__(
        self,
        model: Model,
        intervene: Intervene,
        include_null: bool,
        combine: Combine,
        reward: object = None,
    ) -> None:
        if isinstance(combine, str) and combine not in _COMBINATIONS:
            raise unknown_name("value of combine", combine, _COMBINATIONS)
        if not isinstance(include_null, bool | np.bool_):
            raise InputError(f"include_null: expected True or False, got {brief(include_null)}")
        self._model, self._combine = model, combine
        self._items = self._checked_items(intervene)
        named = as_names([item for item in self._items if isinstance(item, str)], "intervene")
        listed = [item for item in self._items if isinstance(item, dict)]
        if listed and combine != "single":
            raise InputError(f"combine={combine!r} needs node names in intervene, got {listed[0]}")
        self._check_distinct(named, listed)
        targets = [(item,) if isinstance(item, str) else tuple(item) for item in self._items]
        if combine == "joint":
            targets = [named]
        elif not isinstance(combine, str):
            size = whole_number("combine", combine, most=len(named))
            advice = "Intervene on fewer nodes."
            _limits.check_size(
                "number of actions", math.comb(len(named), size), _limits.ACTIONS, advice
            )
            targets = list(combinations(named, size))
        elif combine in KINDS:
            targets = self._sets_from_graph(named, reward, bool(include_null))
            include_null = () in targets
            targets = [target for target in targets if target]
        self._targets = targets
        self._adds_null = bool(include_null) and {} not in listed
        self.has_null = bool(include_null) or {} in listed

        self.nodes = tuple(dict.fromkeys(node for target in targets for node in target))
        self.always_set = tuple(
            node
            for node in self.nodes
            if not self.has_null and all(node in target for target in targets)
        )
        self.constant = tuple(
            node
            for node in self.always_set
            if node not in named and len({item[node] for item in listed}) == 1
        )
        self.complete = bool(self.nodes) and all(
            len(target) in (0, len(self.nodes)) for target in targets
        )
        if self.complete and not named:
            self.complete = isinstance(model, Network) and sum(map(bool, listed)) == math.prod(
                len(model.states(node)) for node in self.nodes
            )

    def count(self) -> int:
        """The number of actions, which is refused when it is over the limit."""
        sizes = [len(self._states(item)) if isinstance(item, str) else 1 for item in self._items]
        if self._combine == "single":
            count = sum(sizes)
        elif self._combine == "subsets":
            count = math.prod(size + 1 for size in sizes) - 1
        else:
            count = sum(math.prod(len(self._states(n)) for n in nodes) for nodes in self._targets)
        count += self._adds_null
        _limits.check_size("number of actions", count, _limits.ACTIONS, "Intervene on fewer nodes.")
        return count

    def interventions(self) -> list[Intervention]:
        actions: list[Intervention] = [{}] if self._adds_null else []
        if self._combine == "single":
            for item in self._items:
                if isinstance(item, str):
                    actions += [{item: state} for state in self._states(item)]
                else:
                    actions.append(item)
            return actions
        left_alone = [""] if self._combine == "subsets" else []
        for nodes in [self.nodes] if self._combine == "subsets" else self._targets:
            for states in product(*([*left_alone, *self._states(node)] for node in nodes)):
                if action := {n: state for n, state in zip(nodes, states, strict=True) if state}:
                    actions.append(action)
        return actions

    def _sets_from_graph(
        self, settable: tuple[str, ...], reward: object, include_null: bool
    ) -> list[tuple[str, ...]]:
        graph, kind = graph_of(self._model), str(self._combine)
        projection = Projection(graph, reward_node(graph, reward), settable)
        if (sets := projection.listed(kind, _limits.INTERVENTION_SETS)) is None:
            raise InputError(
                f"combine={kind!r}: there are over {_limits.INTERVENTION_SETS:,} {KINDS[kind]} "
                "intervention sets, which is the limit. Intervene on fewer nodes."
            )
        if sets == [()] and not include_null:
            raise InputError(
                f"combine={kind!r} leaves no action: observing is the only one that is "
                f"{KINDS[kind]}, and include_null is false"
            )
        return [nodes for nodes in sets if nodes or include_null]

    def _states(self, node: str) -> tuple[str, ...]:
        assert isinstance(self._model, Network)
        return self._model.states(node)

    def _checked_items(self, intervene: Intervene) -> list[str | Intervention]:
        items = [intervene] if isinstance(intervene, str) else intervene
        items = as_list(items, "intervene", _EXPECTED)
        if not items:
            raise InputError(f"intervene: expected {_EXPECTED}, got an empty list")
        known = dict.fromkeys(graph_of(self._model).nodes)
        checked: list[str | Intervention] = []
        for item in items:
            if isinstance(item, Mapping):
                nodes = [known_name(node, known, "intervene") for node in item]
                pairs = zip(as_names(nodes, "intervene"), item.values(), strict=True)
                checked.append({node: self._checked_state(node, state) for node, state in pairs})
            elif isinstance(item, list | tuple):
                raise InputError(
                    f"intervene: expected {_EXPECTED}, got {brief(item)} in it. "
                    "To set several nodes at once, use combine='joint'."
                )
            else:
                checked.append(known_name(item, known, "intervene"))
        return checked

    def _checked_state(self, node: str, state: object) -> str:
        if isinstance(self._model, Network):
            return known_name(state, self._states(node), "intervene", f"state of {node}")
        return as_name(state, "intervene")

    @staticmethod
    def _check_distinct(named: tuple[str, ...], listed: list[Intervention]) -> None:
        seen = set()
        for item in listed:
            key = frozenset(item.items())
            if key in seen or (len(item) == 1 and next(iter(item)) in named):
                raise InputError(f"intervene: the action {action_label(item)} is given twice")
            seen.add(key)
