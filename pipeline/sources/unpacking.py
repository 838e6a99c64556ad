"""Finding the arrays in a DGL graph, a PyG `Data`, an OGB dataset, or a dict.

None of those libraries is imported, so their objects are known by their attributes, and have no static type.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ..options import EdgeTable
from ..runtime.progress import log
from .source import Matrix, is_sparse

KEYS = ("features", "edges", "labels", "train", "valid", "test", "ids", "weights", "types")
# What DGL, PyG and OGB call each of them, in order of preference.
ATTRIBUTE_NAMES = {
    "features": ("x", "feat", "node_feat", "features", "feature"),
    "labels": ("y", "label", "labels"),
    "train": ("train_mask",),
    "valid": ("val_mask", "valid_mask"),
    "test": ("test_mask",),
}
# For what an edge may have: the option that names its attribute, and the usual names.
EDGE_ATTRIBUTES = {
    "weights": ("weight_column", ("edge_weight", "weight", "w")),
    "types": ("type_column", ("edge_type", "etype", "_TYPE")),
}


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


def _weights_and_types(of_edges: Mapping[str, object], options: EdgeTable) -> dict[str, object]:
    """Each is the edge attribute that the user named, or else one with a usual name."""
    names = {}
    for key, (option, usual) in EDGE_ATTRIBUTES.items():
        asked = getattr(options, option)
        if asked and asked not in of_edges:
            raise InputError(f"The graph's edges have no {asked!r}, only {list(of_edges)}. Check {option}.")
        free = of_edges.keys() - {options.weight_column, options.type_column}
        if name := asked or next((name for name in usual if name in free), None):
            log.info(f"The edges' {key} are {name}.")
            names[key] = name
    unused = [other for other in of_edges if other not in names.values() and not other.startswith("_")]
    if unused:
        log.warning(
            f"The edges' {', '.join(unused)} is not used. "
            f"For weights, give weight_column={unused[0]!r}, and for types type_column={unused[0]!r}."
        )
    return {key: of_edges[name] for key, name in names.items()}


def _from_attributes(attributes: Mapping[str, object], edges: object, **of_edges: object) -> dict[str, object]:
    found = {"edges": edges, **of_edges}
    for key, names in ATTRIBUTE_NAMES.items():
        found[key] = next((attributes[name] for name in names if attributes.get(name) is not None), None)
    return found


def _from_dict(graph: Mapping[str, object], options: EdgeTable) -> dict[str, object]:
    unknown = set(graph) - set(KEYS)
    if unknown:
        raise InputError(f"A graph as a dict has the keys {', '.join(KEYS)}, not {min(unknown)!r}.")
    return _weights_and_types({}, options) | dict(graph)


def _from_dgl(graph: Any, options: EdgeTable) -> dict[str, object]:
    edges = np.stack([as_matrix(ends) for ends in graph.edges()])
    return _from_attributes(dict(graph.ndata), edges, **_weights_and_types(dict(graph.edata), options))


def _from_pyg(graph: Any, options: EdgeTable) -> dict[str, object]:
    attributes = graph.to_dict()
    if "edge_index" in attributes:
        of_edges = {name: attributes[name] for name in graph.edge_attrs() if name != "edge_index"}
        return _from_attributes(attributes, attributes["edge_index"], **_weights_and_types(of_edges, options))
    transposed = attributes["adj_t"]
    if hasattr(transposed, "coo"):  # torch_sparse's
        targets, sources, values = transposed.coo()
    else:
        entries = transposed.to_sparse_coo().coalesce()
        targets, sources = entries.indices()
        values = entries.values()
    weights = None if values is None or (values == 1).all() else values
    if options.type_column:
        raise InputError("An adj_t has no order for the types of its edges. Give the graph with its edge_index.")
    if "edge_type" in attributes:
        log.warning("The edges' edge_type is not used with an adj_t. For types, give the graph with its edge_index.")
    return _from_attributes(attributes, np.stack([as_matrix(sources), as_matrix(targets)]), weights=weights)


def _from_ogb(dataset: Any, options: EdgeTable) -> dict[str, object]:
    """OGB gives (dict, labels), (DGL graph, labels), or a PyG `Data` that holds its labels."""
    item = dataset[0]
    graph, labels = item if isinstance(item, tuple) else (item, item.y)
    found = _from_attributes(graph, graph["edge_index"]) if isinstance(graph, Mapping) else unpack(graph, options)
    return {**found, "labels": labels, **dataset.get_idx_split()}


def unpack(graph: Any, options: EdgeTable) -> dict[str, object]:
    """A graph's arrays as they came, under `KEYS`. One that it lacks is left out or None."""
    if isinstance(graph, Mapping):
        return _from_dict(graph, options)
    if hasattr(graph, "ndata") and graph.is_homogeneous:
        return _from_dgl(graph, options)
    if is_ogb_dataset(graph):
        return _from_ogb(graph, options)
    if hasattr(graph, "edge_attrs") and {"edge_index", "adj_t"} & set(graph.to_dict()):
        return _from_pyg(graph, options)
    raise InputError(
        f"Cannot read a {type(graph).__name__}. Give a path, a DGL graph or a PyG Data with an edge_index, an OGB "
        "dataset, or a dict of arrays. A graph of several types needs to_homogeneous first. "
        "Data frames go in `nodes` and `edges`."
    )
