"""What the attributes of nodes and edges mean, in dagitty, in Graphviz's DOT and in networkx.

One that could change a verdict is understood or refused. Those of the drawing are ignored.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._core.errors import InputError
from ._names import Names, as_names, brief, known_nodes
from ._paths import fresh_name

Attributes = Mapping[Any, Any]

_HIDDEN = {"latent", "hidden", "unobserved", "unobservable", "unmeasured"}
_OBSERVED = {"observed", "observable", "measured"}
_SELECTED = {"selected", "selection"}
_CONFOUNDED = {"bidirected", "bidirectional", "confounded"}
_UNDIRECTED = {"undirected"}
# Each question names its own nodes, so these say nothing about the graph.
_ROLES = {
    *("exposure", "source", "treatment", "outcome", "target", "adjusted", "mediator"),
    *("confounder", "collider", "instrument", "covariate"),
}
KNOWN_MARKS = _HIDDEN | _OBSERVED | _SELECTED | _CONFOUNDED | _UNDIRECTED | _ROLES
# Their values are free text, so a "latent" there is no mark.
_CAPTIONS = re.compile(r".*(label|tooltip|name|comment|title)|id")
_DOWHY_CONFOUNDER = "unobserved confounders"
_YES, _NO = {"true", "yes", "y", "t", "1", "1.0"}, {"false", "no", "n", "f", "0", "0.0"}
_ABSENT = {"", "none", "nan", "<na>"}


def _texts(attributes: Attributes) -> dict[str, str]:
    """In lower case, and without the quotes that pydot leaves on."""
    return {
        re.sub(r"^is[_ ]?", "", str(key).lower()): str(value).strip("\"' ").lower()
        for key, value in attributes.items()
    }


def _marks(texts: dict[str, str]) -> set[str]:
    """The words that hold, whether written `latent`, `latent=yes` or `type=latent`."""
    keys = {key for key, value in texts.items() if value not in _NO | _ABSENT}
    return keys | {value for key, value in texts.items() if not _CAPTIONS.fullmatch(key)}


def is_hidden(node: object, attributes: Attributes) -> bool:
    texts = _texts(attributes)
    marks = _marks(texts)
    if marks & _SELECTED:
        raise InputError(f"selection on {brief(node)} is not supported")
    stated = {texts[key] for key in texts.keys() & _OBSERVED} - _ABSENT
    for value in stated - _YES - _NO:
        raise InputError(f"whether {brief(node)} is observed must be yes or no, got {brief(value)}")
    if marks & _HIDDEN or stated & _NO:
        return True
    if stated or texts.keys() & _HIDDEN:
        return False
    return texts.get("label") == _DOWHY_CONFOUNDER


def drawn_arrow(one: object, arrow: str, other: object, attributes: Attributes) -> str:
    """`->`, `<-` or `<->`: what an edge that is written with `arrow` is, given its attributes."""
    texts = _texts(attributes)
    marks = _marks(texts)

    def refuse(cause: str) -> InputError:
        return InputError(f"the edge {brief(one)} {arrow} {brief(other)} {cause}")

    for mark in sorted(marks & (_HIDDEN | _SELECTED)):
        raise refuse(f"is marked {mark}, as only a node can be. A hidden common cause is <->")
    if texts.get("observed") in _NO:
        raise refuse("is marked as not observed, as only a node can be")
    if "invis" in texts.get("style", "") or texts.get("color") in ("invis", "transparent"):
        raise refuse("is invisible. If it only serves the layout, remove it")
    direction = texts.get("dir") or "forward"
    if direction not in ("forward", "back", "both", "none"):
        raise refuse(f"has dir={direction}, and not forward, back or both")
    if direction == "forward" and texts.get("arrowtail", "") not in _ABSENT:
        raise refuse("has an arrowtail, which only dir=both draws. Add that, or remove it")
    head = (texts.get("arrowhead") or "normal") if direction in ("forward", "both") else "none"
    tail = (texts.get("arrowtail") or "normal") if direction in ("back", "both") else "none"
    if "odot" in head + tail or (direction == "both" and "dot" in head + tail):
        raise refuse("has a circle at one end, so its direction is not known. A dag has none")
    if head == tail == "none" or marks & _UNDIRECTED or texts.get("directed") in _NO:
        raise refuse("is undirected. A dag has only the edges ->, <- and <->")
    if marks & _CONFOUNDED or "none" not in (head, tail):
        return "<->"
    if head == "none" and arrow != "->":
        raise refuse("is also drawn backwards. Write it with ->")
    return "<-" if head == "none" else arrow


def as_dag(
    nodes: Mapping[Any, Attributes],
    edges: Iterable[tuple[Any, str, Any]],
    stated_hidden: Names,
    stated_observed: Names,
) -> tuple[list[Any], list[tuple[Any, Any]], set[str]]:
    """The nodes, the edges and the hidden nodes. `a <-> b` becomes a hidden common cause."""
    hidden = {str(node) for node, attributes in nodes.items() if is_hidden(node, attributes)}
    hidden |= set(as_names(stated_hidden, "hidden"))
    names, directed = set(map(str, nodes)), []
    observed = set(known_nodes(stated_observed, names, "observed"))
    if both := sorted(hidden & observed):
        raise InputError(f"observed: the nodes {brief(both)} are also marked or passed as hidden")
    settled = hidden | observed
    if dashed := [str(n) for n in nodes if str(n) not in settled and _is_only_dashed(nodes[n])]:
        raise InputError(
            f"the dashed nodes {brief(dashed)} may or may not be hidden, which can change a "
            "verdict. Pass each in hidden= or observed=, or mark it observed=no or observed=yes"
        )
    confounded: dict[tuple[str, ...], None] = {}
    for one, arrow, other in edges:
        if arrow == "<->":
            confounded[tuple(sorted((str(one), str(other))))] = None
        else:
            directed.append((one, other) if arrow == "->" else (other, one))
    causes = []
    for pair in confounded:
        causes.append(cause := fresh_name(f"U({pair[0]}, {pair[1]})", names))
        names.add(cause)
        directed += [(cause, pair[0]), (cause, pair[1])]
    return [*nodes, *causes], directed, {*hidden, *causes}


def _is_only_dashed(attributes: Attributes) -> bool:
    """Many draw a hidden node dashed, but not all do."""
    texts = _texts(attributes)
    if any(texts[key] not in _ABSENT for key in texts.keys() & (_OBSERVED | _HIDDEN)):
        return False
    drawing = (value for key, value in texts.items() if not _CAPTIONS.fullmatch(key))
    return any(re.search(r"\b(dashed|dotted)\b", value) for value in drawing)
