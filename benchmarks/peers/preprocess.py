"""Preprocessing as a user's own script on DGL or on torch's `embedding_bag`: python preprocess.py LIBRARY FOLDER OUT.

It does the same job: K = 10, a binned entropy for each K, and x and x_aug as Parquet. It knows which layouts are
symmetric already, and keeps the best X_aug as it goes.
"""

import sys
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import torch

PAIRS, DEPTH = 100_000, 10


def read(folder):
    if (folder / "reddit_data.npz").exists():
        data = np.load(folder / "reddit_data.npz")
        return (
            sp.load_npz(folder / "reddit_graph.npz").tocsr(),
            data["feature"],
            data["label"],
            np.flatnonzero(data["node_types"] == 1),
        )
    if (folder / "adj_full.npz").exists():
        classes = orjson.loads((folder / "class_map.json").read_bytes())
        labels = np.array([classes[str(node)] for node in range(len(classes))], np.int8)
        del classes
        train = orjson.loads((folder / "role.json").read_bytes())["tr"]
        return sp.load_npz(folder / "adj_full.npz"), np.load(folder / "feats.npy"), labels, train
    import pandas as pd

    def table(name):
        return pd.read_csv(folder / f"{name}.csv.gz", header=None, engine="pyarrow").to_numpy()

    features, pairs = table("raw/node-feat"), table("raw/edge")
    adjacency = sp.csr_matrix((np.ones(len(pairs), bool), pairs.T), (len(features),) * 2)
    return adjacency + adjacency.T, features, table("raw/node-label")[:, 0], table("split/time/train")[:, 0]


def summing(library, adjacency):
    """A function that gives each node the sum of its neighbours' rows."""
    indptr, indices = torch.from_numpy(adjacency.indptr), torch.from_numpy(adjacency.indices)
    if library == "dgl":
        import dgl

        graph = dgl.graph(
            ("csc", (indptr, indices, torch.arange(len(indices), dtype=indices.dtype))), idtype=indices.dtype
        )
        return lambda values: dgl.ops.copy_u_sum(graph, values)
    if library == "embedding_bag":
        return lambda values: torch.nn.functional.embedding_bag(indices, values, indptr[:-1], mode="sum")
    if library == "scipy":
        matrix = adjacency.astype(np.float32)
        return lambda values: torch.from_numpy(matrix @ values.numpy())
    tensor = torch.sparse_csr_tensor(indptr, indices, torch.ones(len(indices)), adjacency.shape)
    return lambda values: tensor @ values


def entropy(values, left, right):
    cosines = torch.cat(
        [torch.cosine_similarity(values[a], values[b]) for a, b in zip(left.split(4096), right.split(4096))]
    ).numpy()
    cells = np.searchsorted(np.quantile(cosines, np.arange(1, 40) / 40), cosines).reshape(2, -1)
    p, q = (np.bincount(row, minlength=40) + 0.5 for row in cells)
    return -(np.log(p / (p + q))[cells[0]].mean() + np.log(q / (p + q))[cells[1]].mean()) / 2


def main(library, folder, out):
    adjacency, features, labels, train = read(Path(folder))
    x = torch.from_numpy(np.ascontiguousarray(features, np.float32))
    del features
    deviation, mean = torch.std_mean(x[train], 0)
    x.sub_(mean).div_(deviation)
    adjacency = adjacency + sp.identity(len(x), bool, "csr")
    rng = np.random.default_rng(0)
    entries = rng.integers(adjacency.nnz, size=PAIRS)
    edges = np.searchsorted(adjacency.indptr, entries, "right") - 1, adjacency.indices[entries]
    left, right = (torch.from_numpy(np.concatenate([end, rng.integers(len(x), size=PAIRS)])) for end in edges)
    scale, add_up = torch.from_numpy(np.diff(adjacency.indptr)).float().rsqrt()[:, None], summing(library, adjacency)
    hop, total, best, entropies = x.clone(), torch.zeros_like(x), torch.empty_like(x), [entropy(x, left, right)]
    for depth in range(1, DEPTH + 1):
        hop = add_up(hop.mul_(scale)).mul_(scale)
        entropies.append(entropy(total.add_(hop), left, right))
        if entropies[-1] == min(entropies[1:]):
            torch.div(total, depth, out=best)
    del hop, total
    Path(out).mkdir(parents=True)
    np.save(Path(out) / "labels.npy", labels)
    for name, values in (("x", x), ("x_aug", best)):
        table = pa.table({name: pa.FixedSizeListArray.from_arrays(values.numpy().ravel(), x.shape[1])})
        options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "row_group_size": 16_384}
        pq.write_table(table, Path(out) / f"{name}.parquet", **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
