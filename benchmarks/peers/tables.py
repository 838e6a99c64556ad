"""Loading a table of nodes and a table of edges with pandas: python tables.py NODES EDGES."""

import sys

import numpy as np
import pandas as pd
import scipy.sparse as sp


def main(node_file, edge_file):
    nodes = pd.read_csv(node_file, engine="pyarrow", dtype={"id": "str", "label": "str"})
    index, _ = pd.Index(nodes.pop("id")), pd.factorize(nodes.pop("label"))
    features = nodes.to_numpy(np.float32)
    edges = pd.read_csv(edge_file, engine="pyarrow", dtype="str")
    ends = []
    for column in ("src", "dst"):
        codes, distinct = pd.factorize(edges.pop(column))  # much faster than looking every id up
        ends.append(index.get_indexer(distinct).astype(np.int32)[codes])
    adjacency = sp.csr_matrix((np.ones(len(ends[0]), bool), ends), (len(index),) * 2)
    print(features.shape, (adjacency + adjacency.T).nnz)


if __name__ == "__main__":
    main(*sys.argv[1:])
