"""What a graph alone says about a context: Section 3 of Bilodeau, Wang and Roy (2022)."""

from dataclasses import dataclass, replace
from typing import Literal

from .._core.errors import unknown_name
from ._actions import ActionSet, Combine, Intervene
from ._graph import CausalGraph, observed_nodes
from ._models import Model, graph_of, reward_node
from ._names import Names
from ._paths import OpenPath, cut, find_open_path, front_door_failure
from ._regimes import with_regime_nodes
from ._tables import Reward

Rule = Literal["theorem-3.3", "theorem-3.4", "lemma-3.5", "regime-nodes"]

_TITLES = {
    "theorem-3.3": "Theorem 3.3",
    "theorem-3.4": "Theorem 3.4",
    "lemma-3.5": "Lemma 3.5",
    "regime-nodes": "Regime nodes",
}


@dataclass(frozen=True)
class Verdict:
    """One rule's answer. It is true in an `if` only when `benign` is True.

    Attributes:
        benign: True if the context is benign whatever the probabilities. False if the graph does
            not guarantee it. None if the rule does not apply or says nothing.
        rule: The rule that was used.
        applies: Whether the rule's conditions hold.
        reason: The answer in a sentence.
        path: The open path behind a "no", or behind a failed front-door criterion.
        graph: The graph in which the path lies, with any edges cut and regime nodes added.
        note: Why the paper's theorem was passed over for regime nodes, if it was.
    """

    benign: bool | None
    rule: Rule
    applies: bool
    reason: str
    path: OpenPath | None
    graph: CausalGraph
    note: str = ""

    def __bool__(self) -> bool:
        return self.benign is True

    def __str__(self) -> str:
        return f"{self.note} {self.reason}".strip()


def verdict(
    model: Model,
    *,
    intervene: Intervene,
    context: Names,
    reward: str | Reward,
    include_null: bool = True,
    combine: Combine = "single",
    rule: Rule | None = None,
) -> Verdict:
    """Whether the graph guarantees that a context is benign.

    Args:
        model: A `CausalGraph`, or a `Network`, whose probabilities are not used.
        intervene, context, include_null, combine: As in `tabulate`.
        reward: The reward's node, or a reward as `tabulate` takes it.
        rule: The one rule to ask. By default that is Theorem 3.3 with the null action and
            Theorem 3.4 without it, and regime nodes where the theorem does not apply.

    Example:
        ```python
        graph = jaxcb.causal.CausalGraph.from_dagitty("dag { A -> Z -> Y }")
        print(jaxcb.causal.verdict(graph, intervene="A", context="Z", reward="Y"))
        ```
    """
    if rule not in (None, *_TITLES):
        raise unknown_name("rule", rule, _TITLES)
    graph = graph_of(model)
    question = _Question(
        graph,
        ActionSet(model, intervene, include_null, combine, reward),
        observed_nodes(graph, context, "context"),
        reward_node(graph, reward),
    )
    if rule is not None:
        return question.ask(rule)
    answer = question.ask("theorem-3.3" if question.actions.has_null else "theorem-3.4")
    return answer if answer.applies else replace(question.ask("regime-nodes"), note=answer.reason)


class _Question:
    def __init__(
        self, graph: CausalGraph, actions: ActionSet, context: tuple[str, ...], reward: str
    ) -> None:
        self.graph, self.actions, self.context, self.reward = graph, actions, context, reward
        self.dag = graph.to_networkx()

    def ask(self, rule: Rule) -> Verdict:
        if rule == "regime-nodes":
            dag, regimes = with_regime_nodes(self.graph, self.actions)
            return self.separation(rule, CausalGraph.from_networkx(dag), tuple(regimes))
        if obstacle := self.obstacle(rule):
            return self.does_not_apply(rule, obstacle)
        if rule == "lemma-3.5":
            return self.front_door()
        if rule == "theorem-3.4":
            graph = CausalGraph.from_networkx(cut(self.dag, into=self.actions.nodes))
            return self.separation(rule, graph, self.actions.nodes)
        answer = self.separation(rule, self.graph, self.actions.nodes)
        if not answer and self.ask("regime-nodes"):
            # As in A <- U -> Y with an empty context: A and Y are dependent, yet setting A changes
            # nothing. The theorem's "only if" would call this not benign.
            return self.does_not_apply(
                rule,
                f"the open paths, such as {answer.path}, start at action nodes that affect "
                "neither the context nor the reward",
            )
        return answer

    def obstacle(self, rule: Rule) -> str | None:
        """The first of the paper's conditions that fails."""
        nodes, reward = self.actions.nodes, self.reward
        if reward in nodes or reward in self.context:
            return f"the reward {reward} is {'an action' if reward in nodes else 'a context'} node"
        for child in self.dag.succ[reward]:
            return f"the reward {reward} is not a leaf (it has the child {child})"
        for node in self.context:
            if node in nodes:
                return f"the context node {node} is an action node"
            for child in self.dag.succ[node]:
                if child in nodes:
                    return f"the context node {node} is a parent of the action node {child}"
        if not self.actions.complete:
            return "it presumes that the actions set all the action nodes at once, in every way"
        if self.actions.has_null != (rule == "theorem-3.3"):
            return (
                f"it is for actions {'without' if self.actions.has_null else 'with'} the null one"
            )
        return None

    def does_not_apply(self, rule: Rule, obstacle: str) -> Verdict:
        reason = f"{_TITLES[rule]} does not apply: {obstacle}."
        return Verdict(None, rule, applies=False, reason=reason, path=None, graph=self.graph)

    def separation(self, rule: Rule, graph: CausalGraph, sources: tuple[str, ...]) -> Verdict:
        path = find_open_path(graph.to_networkx(), sources, [self.reward], self.context)
        given = f"{{{', '.join(self.context)}}}"
        finding = (
            f"not guaranteed benign, since {given} leaves the path {path} open"
            if path
            else f"benign, since {given} blocks every path from the actions to {self.reward}"
        )
        reason = f"{_TITLES[rule]}: {finding}."
        return Verdict(path is None, rule, applies=True, reason=reason, path=path, graph=graph)

    def front_door(self) -> Verdict:
        failure = front_door_failure(self.dag, self.actions.nodes, self.context, self.reward)
        if failure is None:
            benign, path = True, None
            reason = "Lemma 3.5: benign, since the context meets the front-door criterion."
        else:
            benign, (cause, path) = None, failure
            reason = f"Lemma 3.5 says nothing. The front-door criterion fails: {cause}, {path}."
        return Verdict(
            benign, "lemma-3.5", applies=True, reason=reason, path=path, graph=self.graph
        )
