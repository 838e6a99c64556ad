"""Python's own collections of edges or of ids, as the tables that a change is read from."""

from collections.abc import Set
from numbers import Integral
from typing import Any

import pyarrow as pa

from ...storage.errors import InputError
from ...storage.records import EdgeDetails
from ..sources.columns.edge_lists import ENDS, EdgeList, as_edge_list
from ..sources.columns.new_edges import further_roles
from ..sources.source import is_pandas
from ..sources.tables.typed import column_of


def as_edge_table(given: object, details: EdgeDetails, may_be_pairs: bool) -> object:
    """Tuples of two ids, and then any weight and type that the store's edges have. All else stays as it is."""
    listed = as_edge_list(given)
    if not isinstance(listed, EdgeList):
        return listed
    roles = [*ENDS, *further_roles(details)]
    lengths = set(map(len, listed.edges))
    if lengths - {len(roles)} and not (may_be_pairs and lengths == {len(ENDS)}):
        raise InputError(f"An edge of this store is ({', '.join(roles)}). Give one a row, so transpose an edge_index.")
    names = [details.get("columns", {}).get(f"{role}_column", role) for role in roles]
    return pa.table(dict(zip(names, map(column_of, zip(*listed.edges)))))


def as_id_table(given: Any) -> object:
    """A set, an array or a list of whole numbers, as a column. A list of texts is one of paths."""
    if hasattr(given, "tolist") and not is_pandas(given):
        return pa.table({"id": column_of(given.tolist())})
    is_numbers = isinstance(given, list | tuple) and all(isinstance(item, Integral) for item in given)
    if is_numbers or isinstance(given, Set | range):
        return pa.table({"id": column_of(list(given))})
    return given
