"""DGL's CSVDataset: meta.yaml names a table of nodes and a table of edges, which are read like any others."""

from dataclasses import dataclass

from ....storage.errors import InputError
from ....storage.location import Location
from ...options import Preprocessing, Tables
from ...runtime.runner import Runner
from ..layout import Layout
from ..parsing import parsing
from ..source import Source


@dataclass(frozen=True)
class _Meta:
    """What meta.yaml says: the two files, and the names of their columns."""

    node_file: Location
    edge_file: Location
    id_column: str
    graph_column: str
    source_column: str
    target_column: str


def _read_meta(file: Location) -> _Meta:
    import yaml

    with parsing(file):
        try:
            described = yaml.safe_load(file.read())
        except yaml.YAMLError as error:
            raise ValueError(error) from error
        if len(described["node_data"]) != 1 or len(described["edge_data"]) != 1:
            raise InputError(f"{file} lists several types of node or edge. Only one of each is supported.")
        nodes = described["node_data"][0]
        edges = described["edge_data"][0]
        return _Meta(
            node_file=file.parent / nodes["file_name"],
            edge_file=file.parent / edges["file_name"],
            id_column=nodes.get("node_id_field", "node_id"),
            graph_column=nodes.get("graph_id_field", "graph_id"),
            source_column=edges.get("src_id_field", "src_id"),
            target_column=edges.get("dst_id_field", "dst_id"),
        )


def files(marker: Location) -> list[Location]:
    meta = _read_meta(marker)
    return [marker, meta.node_file, meta.edge_file]


def _ignored_columns(meta: _Meta, runner: Runner) -> list[str]:
    """The node columns that are no features: those with no name, and the number of the one graph."""
    from ..tables import cells
    from ..tables.opening import open_tables

    table = open_tables([str(meta.node_file)], "nodes", Tables(), runner, [meta.id_column])[0]
    ignored = [column for column in table.columns if "Unnamed" in column or column.startswith("column_")]
    graph_column = table.find(meta.graph_column)
    if graph_column:
        graphs = set()
        for chunk in table.chunks([graph_column]):
            graphs.update(cells.words(chunk, graph_column).unique().to_pylist())
        if len(graphs) > 1:
            raise InputError(f"{table} holds several graphs (column {graph_column}). Give the nodes of one.")
        ignored.append(graph_column)
    return ignored


def read(marker: Location, options: Preprocessing, runner: Runner) -> Source:
    from ..columns import graph

    meta = _read_meta(marker)
    tables = Tables(
        nodes=(str(meta.node_file),),
        edges=(str(meta.edge_file),),
        id_column=meta.id_column,
        source_column=meta.source_column,
        target_column=meta.target_column,
        ignore=tuple(_ignored_columns(meta, runner)),
    )
    return graph.read(tables, options, runner)


LAYOUT = Layout(markers=("meta.yaml",), files=files, read=read, default_setting="inductive")
