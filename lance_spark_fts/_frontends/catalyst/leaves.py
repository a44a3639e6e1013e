"""The Lance tables of one query, each pinned to one version."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lance_spark_fts._delivery.types import spark_type
from lance_spark_fts._execution.outputs import output_type
from lance_spark_fts._execution.snapshots import Snapshot, open_snapshot
from lance_spark_fts._frontends.catalyst.edits import Attribute, Edits, decode
from lance_spark_fts._frontends.catalyst.nodes import Node
from lance_spark_fts._model.scan_pb2 import Output, Query, ScanRequest
from lance_spark_fts._model.settings import Settings
from lance_spark_fts._model.tables import locate_by_options, with_storage_defaults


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
        table = request.table
        if not table.committed_at:
            table = with_storage_defaults(table, settings.storage_options)
        place = table.SerializeToString()
        if place not in newest:
            newest[place] = open_snapshot(table)
        leaves[node] = Leaf(node, newest[place], list(request.outputs))
    return leaves
