"""Reads XMLBIF 0.3. expat is used directly, since it gives line numbers and can refuse entities."""

from dataclasses import dataclass, field
from typing import NoReturn
from xml.parsers import expat

from ._assembly import Assembly, flat_table, line_error
from ._names import Names, brief
from ._network import Network

# Earlier versions of the format used these tags.
_OLD_TAGS = {"PROBABILITY": "DEFINITION", "VALUE": "OUTCOME"}
_CHILDREN = {
    "": {"BIF", "NETWORK"},
    "BIF": {"NETWORK"},
    "NETWORK": {"NAME", "PROPERTY", "VARIABLE", "DEFINITION"},
    "VARIABLE": {"NAME", "TYPE", "OUTCOME", "PROPERTY"},
    "DEFINITION": {"FOR", "GIVEN", "TABLE", "PROPERTY"},
}


@dataclass
class _Element:
    tag: str
    line: int
    pieces: list[str] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def all(self, tag: str) -> list["_Element"]:
        return [child for child in self.children if child.tag == tag]

    def one(self, tag: str) -> "_Element":
        found = self.all(tag)
        if len(found) != 1:
            line = found[1].line if found else self.line
            raise line_error(line, f"expected one <{tag}> in <{self.tag}>, got {len(found)}")
        return found[0]


def parse_xmlbif(text: str, hidden: Names) -> Network:
    root = _read_tree(text)
    network = root if root.tag == "NETWORK" else root.one("NETWORK")
    assembly = Assembly()
    for variable in network.all("VARIABLE"):
        states = [outcome.text for outcome in variable.all("OUTCOME")]
        assembly.add_variable(variable.one("NAME").text, states, variable.line)
    for definition in network.all("DEFINITION"):
        node, table = definition.one("FOR").text, definition.one("TABLE")
        parents = [given.text for given in definition.all("GIVEN")]
        shape = assembly.open_table(node, parents, definition.line)
        # In XMLBIF the node's own state is the fastest index.
        values = flat_table(node, "".join(table.pieces), shape, table.line)
        assembly.close_table(node, values, table.line)
    names = network.all("NAME")
    return assembly.network(names[0].text if names else "", hidden)


def _read_tree(text: str) -> _Element:
    # expat refuses white space before the XML declaration.
    body = text.lstrip()
    skipped_lines = text.count("\n", 0, len(text) - len(body))
    parser = expat.ParserCreate()
    parser.specified_attributes = True
    stack = [_Element("", 0)]

    def start(name: str, attributes: dict[str, str]) -> None:
        line = parser.CurrentLineNumber + skipped_lines
        tag = _OLD_TAGS.get(name.upper(), name.upper())
        allowed = _CHILDREN.get(stack[-1].tag, set())
        if tag not in allowed:
            wanted = " or ".join(f"<{each}>" for each in sorted(allowed)) or "text"
            raise line_error(line, f"expected {wanted}, got the element {brief(name)}")
        kind = attributes.get("TYPE", attributes.get("type", "")).lower()
        if tag == "VARIABLE" and kind in ("decision", "utility"):
            raise line_error(line, f"a {kind} variable has no place in a Bayesian network")
        stack[-1].children.append(_Element(tag, line))
        stack.append(stack[-1].children[-1])

    def refuse_entity(name: str, *_: object) -> NoReturn:
        line = parser.CurrentLineNumber + skipped_lines
        raise line_error(line, f"XML entities are not expanded; write out {brief(name)}")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda data: stack[-1].pieces.append(data)
    parser.CommentHandler = lambda data: stack[-1].pieces.append("\n" * data.count("\n"))
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        cause = f"malformed XML: {expat.ErrorString(error.code)}"
        raise line_error(error.lineno + skipped_lines, cause) from None
    return stack[0].children[0]
