"""DGL's CSVDataset: meta.yaml names a table of nodes and a table of edges, which are read like any others."""

from typing import Any

from ....storage.errors import InputError
from ....storage.location import Location
from ...options import Tables
from ..arrays import parsing
from ..tables import cells
from ..tables.opening import open_tables


def _entries(meta: Location) -> tuple[dict[str, Any], dict[str, Any]]:
    import yaml

    with parsing(meta):
        try:
            described = yaml.safe_load(meta.read())
        except yaml.YAMLError as error:
            raise ValueError(error) from error
        if len(described["node_data"]) != 1 or len(described["edge_data"]) != 1:
            raise InputError(f"{meta} lists several types of node or edge. Only one of each is supported.")
        nodes, edges = described["node_data"][0], described["edge_data"][0]
        return {**nodes, "file": meta.parent / nodes["file_name"]}, {**edges, "file": meta.parent / edges["file_name"]}


def files(meta: Location) -> list[Location]:
    return [meta, *(entry["file"] for entry in _entries(meta))]


def as_tables(meta: Location, memory: int) -> Tables:
    nodes, edges = _entries(meta)
    key = nodes.get("node_id_field", "node_id")
    table = open_tables([str(nodes["file"])], "nodes", Tables(), memory, [key])[0]
    ignored = [column for column in table.columns if "Unnamed" in column or column.startswith("column_")]
    if graph := table.find(nodes.get("graph_id_field", "graph_id")):
        if (
            len({name for chunk in table.chunks([graph]) for name in cells.words(chunk, graph).unique().to_pylist()})
            > 1
        ):
            raise InputError(f"{table} holds several graphs (column {graph}). Give the nodes of one.")
        ignored.append(graph)
    return Tables(
        nodes=(str(nodes["file"]),),
        edges=(str(edges["file"]),),
        id_column=key,
        source_column=edges.get("src_id_field", "src_id"),
        target_column=edges.get("dst_id_field", "dst_id"),
        ignore=tuple(ignored),
    )
