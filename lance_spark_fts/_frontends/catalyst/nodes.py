"""A Catalyst plan as the bridge describes it."""

from collections.abc import Iterator
from typing import Any


class Node:
    """An operator or an expression. Its fields have the names that they have in Catalyst."""

    __slots__ = ("_fields", "_nodes", "children", "id", "is_operator", "kind", "name", "number", "parent", "type")

    def __init__(self, fields: dict[str, Any], nodes: list["Node"]) -> None:
        self._fields, self._nodes = fields, nodes
        self.number = len(nodes)
        self.kind: str = fields["kind"]
        self.is_operator = "output" in fields
        self.children: list[Node] = self.nodes("children") if "children" in fields else []
        # An attribute's or an alias's expression id, and empty for other nodes.
        self.id: str = fields.get("id", "")
        self.name: str = fields.get("name", "")
        self.type: str = fields.get("type", "")
        # Of an operator. None at the top of the query or of a subquery.
        self.parent: Node | None = None
        if self.is_operator:
            for child in self.children:
                child.parent = self

    @property
    def child(self) -> "Node":
        return self.children[0]

    @property
    def output(self) -> list["Node"]:
        return self.nodes("output")

    def become_attribute(self, id_: str) -> None:
        """Reads from now on as the attribute that an edit puts in its place."""
        self.kind, self.children, self.id = "AttributeReference", [], id_

    def text(self, field: str) -> str:
        return str(self._fields.get(field, ""))

    def value(self, field: str) -> Any:
        return self._fields.get(field)

    def node(self, field: str) -> "Node":
        return self._nodes[int(self._fields[field])]

    def nodes(self, field: str) -> list["Node"]:
        return [self._nodes[number] for number in self._fields.get(field, ())]

    def rows(self, field: str) -> list[list["Node"]]:
        return [[self._nodes[number] for number in row] for row in self._fields[field]]


def read_nodes(described: list[dict[str, Any]]) -> list[Node]:
    """Children come before their parents, and the root is last."""
    nodes: list[Node] = []
    for fields in described:
        nodes.append(Node(fields, nodes))
    return nodes


def walk(*roots: Node) -> Iterator[Node]:
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def referenced_ids(*expressions: Node) -> set[str]:
    return {node.id for node in walk(*expressions) if node.kind == "AttributeReference"}


def operands(node: Node, kind: str) -> list[Node]:
    """Flattens a chain of And or Or."""
    found, pending = [], [node]
    while pending:
        each = pending.pop()
        if each.kind == kind:
            pending.extend(reversed(each.children))
        else:
            found.append(each)
    return found
