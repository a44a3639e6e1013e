"""How an index turns stored values into terms."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from lance_spark_fts._model.index_details_pb2 import InvertedIndexDetails

CODE_OPTIONS = ("split_identifiers", "split_on_numerics", "preserve_original", "index_operators")
NGRAM_OPTIONS = ("min_ngram_length", "max_ngram_length", "prefix_only")


@dataclass(frozen=True)
class TokenizerConfig:
    """Concrete, normalized values: two segments tokenize alike if their configurations are equal.

    The defaults are what Lance assumes of an index that does not say, not those of the indexes that we create.
    """

    lance_tokenizer: str = "text"
    base_tokenizer: str = "simple"
    language: str = "English"
    with_position: bool = False
    max_token_length: int | None = None
    lower_case: bool = True
    stem: bool = False
    remove_stop_words: bool = False
    custom_stop_words: tuple[str, ...] | None = None
    ascii_folding: bool = False
    min_ngram_length: int = 3
    max_ngram_length: int = 3
    prefix_only: bool = False
    split_identifiers: bool = False
    split_on_numerics: bool = False
    preserve_original: bool = False
    index_operators: bool = False
    block_size: int = 128
    # Fields from a newer writer, as (name, JSON). We can search such an index but not add to it.
    unknown: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_params(cls, params: Mapping[str, Any], *, json_column: bool = False) -> "TokenizerConfig":
        """Reads Lance's parameters, inferring only what they leave out."""
        given = {key: value for key, value in params.items() if value is not None}
        code = given.get("base_tokenizer") == "code"
        inferred = {"lance_tokenizer": "json" if json_column else "text"}
        values: dict[str, Any] = inferred | {"split_on_numerics": code, "preserve_original": code}
        values |= {key: value for key, value in given.items() if key in OPTION_NAMES}

        without_effect = [
            *([] if code else CODE_OPTIONS),
            *([] if given.get("base_tokenizer") == "ngram" else NGRAM_OPTIONS),
            *([] if given.get("remove_stop_words") else ["custom_stop_words"]),
        ]
        values = {key: value for key, value in values.items() if key not in without_effect}
        if "custom_stop_words" in values:
            values["custom_stop_words"] = tuple(sorted(set(values["custom_stop_words"])))
        unknown = sorted(given.keys() - {*OPTION_NAMES, "analyzer", "document_granularity"})
        return cls(**values, unknown=tuple((key, json.dumps(given[key])) for key in unknown))

    def params(self) -> dict[str, Any]:
        """Lance's parameters, every one explicit, so that no default of Lance's plays a part."""
        return {key: value for key, value in asdict(self).items() if key != "unknown"}

    def differences(self, other: "TokenizerConfig") -> str:
        mine, theirs = asdict(self), asdict(other)
        return ", ".join(f"{key} ({mine[key]!r} against {theirs[key]!r})" for key in mine if mine[key] != theirs[key])

    @property
    def is_json(self) -> bool:
        return self.lance_tokenizer == "json"


OPTION_NAMES = tuple(field.name for field in fields(TokenizerConfig) if field.name != "unknown")


def params_in_details(data: bytes) -> dict[str, Any]:
    """The parameters that a segment's details message states. Very old indexes state none."""
    if not data:
        return {}
    details = InvertedIndexDetails.FromString(data)
    unknown = UnknownFieldSet(details)
    params = {f"details field {unknown[place].field_number}": True for place in range(len(unknown))}
    for message in [details, details.code] if details.HasField("code") else [details]:
        stated = [f.name for f in message.DESCRIPTOR.fields if not f.has_presence or message.HasField(f.name)]
        params |= {name: getattr(message, name) for name in stated if name in OPTION_NAMES}
    return params | {"language": json.loads(details.language or "null")}
