"""Finding the arrays in a DGL graph, a PyG `Data`, an OGB dataset, or a dict.

None of those libraries is imported, so their objects are known by their attributes, and have no static type.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ..runtime.progress import log
from .source import Matrix, is_sparse

KEYS = ("features", "edges", "labels", "train", "valid", "test", "ids", "weights")
# What DGL, PyG and OGB call each of them, in order of preference.
ATTRIBUTE_NAMES = {
    "features": ("x", "feat", "node_feat", "features", "feature"),
    "labels": ("y", "label", "labels"),
    "train": ("train_mask",),
    "valid": ("val_mask", "valid_mask"),
    "test": ("test_mask",),
}
WEIGHT_NAMES = ("edge_weight", "weight", "w")


def as_matrix(value: object) -> Matrix:
    """A tensor, a list, a pandas column or a sparse matrix, as a NumPy array or a CSR matrix."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:  # NumPy has no bfloat16
            tensor = tensor.float()
        return tensor.numpy()
    return value.tocsr() if is_sparse(value) else np.asarray(value)


def is_ogb_dataset(graph: object) -> bool:
    return hasattr(graph, "get_idx_split")


def _weights(of_edges: Mapping[str, object], asked: str | None) -> object:
    """The edge attribute that the user named, or else one with a usual name for weights, or else None."""
    if asked and asked not in of_edges:
        raise InputError(f"The graph's edges have no {asked!r}, only {list(of_edges)}. Check weight_column.")
    usual = next((name for name in WEIGHT_NAMES if name in of_edges), None)
    name = asked or usual
    if name:
        log.info(f"The edges' weights are {name}.")
    unused = [other for other in of_edges if other != name]
    if unused:
        log.warning(f"The edges' {', '.join(unused)} is not used. For weights, give weight_column={unused[0]!r}.")
    return of_edges[name] if name else None


def _from_attributes(attributes: Mapping[str, object], edges: object, weights: object = None) -> dict[str, object]:
    found = {"edges": edges, "weights": weights}
    for key, names in ATTRIBUTE_NAMES.items():
        found[key] = next((attributes[name] for name in names if attributes.get(name) is not None), None)
    return found


def _from_dict(graph: Mapping[str, object], weight_name: str | None) -> dict[str, object]:
    unknown = set(graph) - set(KEYS)
    if unknown:
        raise InputError(f"A graph as a dict has the keys {', '.join(KEYS)}, not {min(unknown)!r}.")
    if weight_name:
        raise InputError(f"The graph's edges have no {weight_name!r}, only []. Check weight_column.")
    return dict(graph)


def _from_dgl(graph: Any, weight_name: str | None) -> dict[str, object]:
    edges = np.stack([as_matrix(ends) for ends in graph.edges()])
    of_edges = {name: values for name, values in graph.edata.items() if not name.startswith("_")}
    return _from_attributes(dict(graph.ndata), edges, _weights(of_edges, weight_name))


def _from_pyg(graph: Any, weight_name: str | None) -> dict[str, object]:
    attributes = graph.to_dict()
    if "edge_index" in attributes:
        of_edges = {name: attributes[name] for name in graph.edge_attrs() if name != "edge_index"}
        return _from_attributes(attributes, attributes["edge_index"], _weights(of_edges, weight_name))
    transposed = attributes["adj_t"]
    if hasattr(transposed, "coo"):  # torch_sparse's
        targets, sources, values = transposed.coo()
    else:
        entries = transposed.to_sparse_coo().coalesce()
        targets, sources = entries.indices()
        values = entries.values()
    weights = None if values is None or (values == 1).all() else values
    return _from_attributes(attributes, np.stack([as_matrix(sources), as_matrix(targets)]), weights)


def _from_ogb(dataset: Any, weight_name: str | None) -> dict[str, object]:
    """OGB gives (dict, labels), (DGL graph, labels), or a PyG `Data` that holds its labels."""
    item = dataset[0]
    graph, labels = item if isinstance(item, tuple) else (item, item.y)
    found = _from_attributes(graph, graph["edge_index"]) if isinstance(graph, Mapping) else unpack(graph, weight_name)
    return {**found, "labels": labels, **dataset.get_idx_split()}


def unpack(graph: Any, weight_name: str | None) -> dict[str, object]:
    """A graph's arrays as they came, under `KEYS`. One that it lacks is left out or None."""
    if isinstance(graph, Mapping):
        return _from_dict(graph, weight_name)
    if hasattr(graph, "ndata") and graph.is_homogeneous:
        return _from_dgl(graph, weight_name)
    if is_ogb_dataset(graph):
        return _from_ogb(graph, weight_name)
    if hasattr(graph, "edge_attrs") and {"edge_index", "adj_t"} & set(graph.to_dict()):
        return _from_pyg(graph, weight_name)
    raise InputError(
        f"Cannot read a {type(graph).__name__}. Give a path, a DGL graph or a PyG Data with an edge_index and one type "
        "of node and edge, an OGB dataset, or a dict of arrays. Data frames go in `nodes` and `edges`."
    )
