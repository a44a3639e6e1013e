"""The Lance tables of one query, each pinned to one version."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from lance_spark_fts._delivery.types import require_same_type, spark_type
from lance_spark_fts._execution.outputs import output_type
from lance_spark_fts._execution.snapshots import Snapshot, open_snapshot
from lance_spark_fts._frontends.catalyst.edits import Attribute, Edits, Spec, decode, table
from lance_spark_fts._frontends.catalyst.nodes import Node
from lance_spark_fts._model.scan_pb2 import Output, Query, ScanRequest
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._model.tables import locate_by_options, with_storage_defaults
from lance_spark_fts._planning.explain import explain
from lance_spark_fts._planning.outputs import column_output
from lance_spark_fts._planning.scans import estimated_bytes


@dataclass
class Leaf:
    node: Node
    snapshot: Snapshot
    # What binding added after the stored columns, in an earlier step and in this one.
    bound: list[Output]
    added: dict[bytes, tuple[Output, Attribute]] = field(default_factory=dict)
    # The searches seen so far, on the way up from this leaf.
    searched: bool = False
    scored: list[Query] = field(default_factory=list)
    # The last key of a sort above it.
    tie_breaker: Attribute | None = None

    @property
    def stored(self) -> list[Node]:
        output = self.node.output
        return output[: len(output) - len(self.bound)]

    def attributes(self) -> list[Node | Attribute]:
        return [*self.node.output, *(attribute for _, attribute in self.added.values())]

    def outputs(self) -> dict[str, Output]:
        """What each attribute is, by its id."""
        stored = [column_output(attribute.name) for attribute in self.stored]
        meanings = [*stored, *self.bound, *(output for output, _ in self.added.values())]
        return {attribute.id: output for attribute, output in zip(self.attributes(), meanings, strict=True)}

    def require_same_types(self, used_ids: Container[str]) -> None:
        for attribute in self.stored:
            if attribute.id in used_ids:
                require_same_type(self.snapshot, attribute.name, attribute.type)

    def scan(self, request: ScanRequest, attributes: Sequence[Spec]) -> Spec:
        return table(request, attributes, explain(self.snapshot, request), estimated_bytes(self.snapshot, request))

    def provide(self, output: Output, edits: Edits) -> Attribute:
        key = output.SerializeToString()
        if key not in self.added:
            data_type = spark_type(output_type(self.snapshot, output)).simpleString().replace("bigint", "long")
            self.added[key] = output, edits.new_attribute(output.name, data_type)
        return self.added[key][1]


def leaf_request(encoded: str | None, options: Mapping[str, str] | None) -> ScanRequest:
    """Our own leaves carry a request, and those of the data source carry options."""
    return decode(encoded) if encoded else ScanRequest(table=locate_by_options(options or {}))


def open_leaves(nodes: list[Node], settings: Settings) -> dict[Node, Leaf]:
    newest: dict[bytes, Snapshot] = {}
    leaves = {}
    for node in (node for node in nodes if node.kind == "LanceTable"):
        request = leaf_request(node.value("request"), node.value("options"))
        wanted = request.table
        if settings.storage_options and not wanted.committed_at:
            wanted = with_storage_defaults(wanted, settings.storage_options)
        place = wanted.SerializeToString()
        if place not in newest:
            newest[place] = open_snapshot(wanted)
        leaves[node] = Leaf(node, newest[place], list(request.outputs))
    return leaves
