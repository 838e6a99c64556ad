"""A model's columns, as a request gives them: their JSON Schemas, and an example."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ...storage.manifest import Json
from ..models.model import Model
from ..nodes.transforms import Block
from ..sources.columns.kinds import FEATURELESS, is_kind_block
from ..sources.columns.record_nodes import Layout
from .request import JsonNodes, RequestError

BY_POSITION = "features"  # the name that we suggest for the list of features that had no names
SHOWN_CATEGORIES = 20
NUMBERED = re.compile(r"(\D*)(\d{1,9})")  # like f12


def _list_schema(block: Block) -> Json:
    """Features that had no names have no medians either, so they allow no gaps."""
    number: Json = {"type": "number" if block.kind == "matrix" else ["number", "null"]}
    return {
        "type": "array" if block.kind == "matrix" else ["array", "null"],
        "items": number,
        "minItems": block.width,
        "maxItems": block.width,
        "description": f"A list of {block.width:,} numbers.",
        "examples": [block.median or [0.0] * block.width],
    }


def _schema(block: Block, feature: int) -> Json:
    """Its first example is a value that the model takes."""
    words = [word for word in block.vocabulary[:SHOWN_CATEGORIES] if word] or ["text"]
    examples: Sequence[object]
    match block.kind:
        case "matrix" | "vector":
            return _list_schema(block)
        case "indices":
            meaning = f"The positions of the ones, from 0 to {block.width - 1:,}."
            items = {"type": "integer", "minimum": 0}
            return {"type": ["array", "null"], "items": items, "description": meaning, "examples": [[0]]}
        case "numbers":
            types, meaning, examples = (
                ["number", "boolean"],
                "A number.",
                [block.median[feature] if block.median else 0],
            )
        case "date":
            types, meaning, examples = ["string"], "A date, with or without a time.", ["2024-01-31"]
        case "categorical":
            types, meaning, examples = ["string", "number", "boolean"], "A category.", words
        case _:
            types, meaning, examples = ["string"], "Text.", [" ".join(words[:3])]
    return {"type": [*types, "null"], "description": meaning, "examples": examples}


def _kind_names(model: Model) -> list[str]:
    return next((block.vocabulary for block in model.transforms.blocks if is_kind_block(block)), [])


def is_featureless_kind_known(model: Model) -> bool:
    return FEATURELESS in _kind_names(model)


def _is_of_kind(block: Block, kind: str | None) -> bool:
    """A kind's name lists the first column of each of its blocks."""
    return kind is None or block.own_file or f", {block.columns[0]}, " in f", {kind}, "


def column_schemas(model: Model) -> list[dict[str, Json]]:
    """For each kind of node, the schema of each column."""
    blocks = [block for block in model.transforms.blocks if block.kind != "missing" and not is_kind_block(block)]
    kinds: Sequence[str | None] = _kind_names(model) or [None]
    return [
        {
            column: _schema(block, feature)
            for block in blocks
            if block.kind == "matrix" or _is_of_kind(block, kind)
            for feature, column in enumerate(block.columns or [BY_POSITION])
        }
        for kind in kinds
    ]


def id_key(model: Model) -> str:
    """A table with its ids under another name may have a feature that is called id."""
    has_feature = any(column.lower() == "id" for block in model.transforms.blocks for column in block.columns)
    return model.description["columns"].get("id_column", "node_id").split(",")[0] if has_feature else "id"


def example_node(model: Model, node_id: str) -> Json:
    columns = max(column_schemas(model), key=len)
    return {id_key(model): node_id} | {column: schema["examples"][0] for column, schema in columns.items()}


def refuse_shuffled(model: Model, nodes: JsonNodes, layout: Layout) -> None:
    """Many JSON writers sort keys, as f1, f10, f2. Features that are read by position would then be mixed up."""
    for block, columns in zip(model.transforms.blocks, layout.encoder.columns):
        if block.kind == "matrix" and len(columns) > 1 and not _are_in_order(tuple(columns)):
            problem = (
                f"the model reads features by position, and these keys are out of order. Give one list, {BY_POSITION}."
            )
            raise RequestError(nodes.field(0), problem)


@lru_cache(maxsize=4)
def _are_in_order(columns: tuple[str, ...]) -> bool:
    matches = [match for column in columns if (match := NUMBERED.fullmatch(column))]
    if len(matches) < len(columns) or len({match[1] for match in matches}) > 1:
        return True
    numbers = [int(match[2]) for match in matches]
    return numbers == sorted(numbers)
