"""What a request may hold, and errors that name the field that is wrong."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from http import HTTPStatus

import pyarrow as pa
from pydantic_core import from_json

from ...storage.errors import InputError
from ..sources.tables.record_table import CellError, Record, RecordChunk, RecordTable

MOST_BYTES = 8 << 20
MOST_NODES = 10_000
MOST_EDGES = 100_000
MOST_KEY_SETS = 100  # among one request's nodes, since each is matched to the model's columns
MOST_PROBABILITIES = 1_000_000
FIELDS = ("nodes", "edges", "probabilities")
JSON_TYPES = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "null"}
# A caller cannot give a command's flags, so the remedies that name one are cut off.
FLAG_REMEDY = re.compile(r"(, or (give|name)|\. (For|Name))[^.]*? --[a-z].*")


class RequestError(InputError):
    """`field` is a path into the request, like nodes[2].age."""

    def __init__(self, field: str, problem: str, status: int = HTTPStatus.UNPROCESSABLE_ENTITY) -> None:
        self.field = field[:200]
        self.status = status
        super().__init__(f"{self.field}: {FLAG_REMEDY.sub('.', problem[:600])}")


def wrong_type(field: str, value: object, wanted: str) -> RequestError:
    return RequestError(field, f"it must be {wanted}, and is {JSON_TYPES.get(type(value), 'a number')}.")


def check_size(field: str, count: int, most: int, unit: str) -> None:
    if count > most:
        problem = f"over the limit of {most:,} {unit}. Split the request."
        raise RequestError(field, problem, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def parse_json(body: bytes) -> object:
    """NaN is taken, since Python writes it for a gap."""
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), cache_strings=False)
    except ValueError as error:
        raise RequestError("body", f"it is not JSON: {error}.", HTTPStatus.BAD_REQUEST) from None


def is_id(value: object) -> bool:
    """A float is one only if it is whole, and too small to have been rounded."""
    if type(value) is float:
        return value.is_integer() and abs(value) < 2**53
    return type(value) in (int, str)


def not_an_id(field: str, value: object) -> RequestError:
    if isinstance(value, float):
        return RequestError(field, f"{value} is no exact id. Give text or a whole number.")
    return wrong_type(field, value, "text or a whole number")


def _list_of(field: str, items: object, kind: type, most: int) -> list:
    if not isinstance(items, list):
        raise wrong_type(field, items, "a list")
    check_size(field, len(items), most, field)
    for place, item in enumerate(items):
        if not isinstance(item, kind):
            raise wrong_type(f"{field}[{place}]", item, JSON_TYPES[kind])
    return items


def _check_edges(edges: Sequence[list]) -> None:
    for place, edge in enumerate(edges):
        for at, value in enumerate(edge):
            if type(value) not in (int, str):
                if at < 2 and not is_id(value):
                    raise not_an_id(f"edges[{place}][{at}]", value)
                if isinstance(value, list | dict):
                    raise wrong_type(f"edges[{place}][{at}]", value, "a single value")


@dataclass(frozen=True)
class Request:
    nodes: list[Record]
    edges: list[list]
    probabilities: bool

    @classmethod
    def of(cls, body: object) -> "Request":
        if not isinstance(body, dict):
            raise wrong_type("body", body, 'an object like {"nodes": [...]}')
        for field in body:
            if field not in FIELDS:
                raise RequestError(str(field), f"there is no such field. A request has {', '.join(FIELDS)}.")
        if "nodes" not in body or body["nodes"] == []:
            raise RequestError("nodes", "there are none. Give a list with an object for each node.")
        nodes = _list_of("nodes", body["nodes"], dict, MOST_NODES)
        edges = [] if body.get("edges") is None else _list_of("edges", body["edges"], list, MOST_EDGES)
        _check_edges(edges)
        probabilities = body.get("probabilities", False)
        if not isinstance(probabilities, bool):
            raise wrong_type("probabilities", probabilities, JSON_TYPES[bool])
        return cls(nodes, edges, probabilities)


class JsonNodes(RecordTable):
    """Nodes that have the same keys. `places` are theirs in the request."""

    def __init__(self, records: Sequence[Record], places: Sequence[int]) -> None:
        super().__init__("the node", records)
        self.places = places
        self.single_columns: Container[str] = ()  # that hold no lists, once the model has said which

    def field(self, row: int, column: str = "") -> str:
        return f"nodes[{self.places[row]}]{'.' if column else ''}{column}"

    def named(self, error: InputError) -> RequestError:
        if isinstance(error, CellError):
            return RequestError(self.field(error.row, error.column), error.problem)
        return error if isinstance(error, RequestError) else RequestError(self.field(0), str(error))

    def need(self, names: Sequence[str], remedy: str) -> str:
        if (column := self.find(*names)) is None:
            raise RequestError(self.field(0, names[0]), "the model needs it. Give it, as null if it is not known.")
        return column

    def array(self, chunk: RecordChunk, column: str) -> pa.Array:
        """Arrow would take objects and lists of lists, or turn a list among single values into text."""
        for row, cell in enumerate(chunk.cells(column)):
            if isinstance(cell, dict):
                raise chunk.error(row, column, "an object is no value of a column.")
            if isinstance(cell, list) and column in self.single_columns:
                raise chunk.error(row, column, "it must be a single value, and is a list.")
            if isinstance(cell, list) and not {list, dict}.isdisjoint(map(type, cell)):
                raise chunk.error(row, column, "a list holds numbers, and no list or object.")
        return super().array(chunk, column)
