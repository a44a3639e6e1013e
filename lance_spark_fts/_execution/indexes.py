"""A table's inverted indexes, read from metadata alone."""

import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import lance
from lance.file import LanceFileReader

from lance_spark_fts._model.columns import field_at, is_json, parse_path, quote
from lance_spark_fts._model.tokenizer import TokenizerConfig


@dataclass(frozen=True)
class Segment:
    uuid: str
    # Those that the table still has.
    fragment_ids: frozenset[int]
    size_bytes: int
    created_at: float
    format_version: int
    config: TokenizerConfig


@dataclass(frozen=True)
class TextIndex:
    name: str
    column: str
    segments: tuple[Segment, ...]
    unindexed: frozenset[int]

    @property
    def config(self) -> TokenizerConfig:
        return self.segments[0].config

    @property
    def size_bytes(self) -> int:
        return sum(segment.size_bytes for segment in self.segments)


def read_indexes(
    dataset: lance.LanceDataset, storage_options: Mapping[str, str], known: dict[str, TokenizerConfig]
) -> list[TextIndex]:
    """`known` holds configurations by segment id. Segments never change, so it carries over between versions."""
    columns = dict(_columns_by_field_id(dataset.lance_schema.fields(), ()))
    described = [
        (index, columns[index.fields[0]])
        for index in dataset.describe_indices()
        if index.index_type == "Inverted"
        and index.fields[0] in columns
        and index.details.get("document_granularity", "row") == "row"
    ]
    new = [(segment, column) for index, column in described for segment in index.segments if segment.uuid not in known]
    with ThreadPoolExecutor(16) as pool:
        configs = pool.map(lambda each: read_config(dataset, storage_options, *each), new)
        known.update(zip((segment.uuid for segment, _ in new), configs, strict=True))

    live = frozenset(dataset.fragment_ids())
    indexes = []
    for index, column in described:
        segments = tuple(_segment(each, live, known[each.uuid]) for each in index.segments)
        indexes.append(TextIndex(index.name, column, segments, live.difference(*(s.fragment_ids for s in segments))))
    return indexes


def read_config(
    dataset: lance.LanceDataset, storage_options: Mapping[str, str], segment: Any, column: str
) -> TokenizerConfig:
    """Reads the segment's small metadata file. `describe_indices` omits fields, and `index_stats` loads the index."""
    # Until it is committed, a segment has such a file for each of its parts, under another name.
    staged = (file.path for file in getattr(segment, "files", None) or () if file.path.endswith("metadata.lance"))
    path = f"_indices/{segment.uuid}/{next(staged, 'metadata.lance')}"
    if segment.base_id is None:
        reader = dataset.new_file_session().open_reader(path)
    else:
        reader = LanceFileReader(f"{dataset.base_paths()[segment.base_id].path}/{path}", dict(storage_options))
    params = json.loads(reader.metadata().schema.metadata[b"params"])
    return TokenizerConfig.from_params(params, json_column=is_json(field_at(parse_path(column), dataset.schema)))


def _segment(described: Any, live: frozenset[int], config: TokenizerConfig) -> Segment:
    created_at = described.created_at.timestamp() if described.created_at else 0
    covered = live.intersection(described.fragment_ids)
    return Segment(described.uuid, covered, described.size_bytes or 0, created_at, described.index_version, config)


def _columns_by_field_id(fields: list[Any], parent: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    for field in fields:
        path = (*parent, field.name())
        yield field.id(), quote(*path)
        if str(field.to_arrow().type).startswith("struct"):
            yield from _columns_by_field_id(field.children(), path)
