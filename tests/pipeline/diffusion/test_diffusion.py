from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SMALL, arrays, assert_close, by_id, contents, dense_operator, dense_sum

from infomlp.pipeline import preprocess
from infomlp.pipeline.graph.operator import MAX_BLOCK_ENTRIES, block_bounds
from infomlp.pipeline.preprocessing.budget import Plan
from infomlp.storage import FeatureStore, InputError

RAW = {"scale": "none", "setting": "transductive"}
T = {"features": np.array([[1.0], [2], [4], [8]]), "edges": np.array([[0, 1], [1, 2]])}
WITH_LOOPS = [[1.316497, 2.707908, 2.816497, 8], [1.763747, 2.589923, 2.513747, 8]]
WITHOUT_LOOPS = [[1.414214, 3.535534, 1.414214, 0], [2.5, 2, 2.5, 0]]


def hops(graph, store, **options):
    preprocess(graph, store, k=2, keep_hops=True, **RAW, **options)
    return np.stack([by_id(store, f"hop_{k}")[:, 0] for k in (1, 2)])


@pytest.mark.parametrize(("loops", "expected"), [(True, WITH_LOOPS), (False, WITHOUT_LOOPS)])
def test_one_way_edges_and_a_last_node_in_no_edge(tmp_path, loops, expected):
    assert hops(T, tmp_path, self_loops=loops) == pytest.approx(np.array(expected), abs=1e-6)
    assert FeatureStore(tmp_path).manifest.config["directed"] is False


def test_repeats_and_loops_across_files_are_dropped_and_counted(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,f\n0,1\n1,2\n2,4\n3,8\n")
    (tmp_path / "e1.csv").write_text("src,dst\n0,1\n0,1\n1,0\n0,0\n1,1\n")
    (tmp_path / "e2.csv").write_text("src,dst\n0,1\n1,2\n2,2\n3,3\n")
    found = hops(None, tmp_path / "s", nodes=tmp_path / "nodes.csv", edges=tmp_path / "e?.csv")
    assert found == pytest.approx(np.array(WITH_LOOPS), abs=1e-6)
    details = FeatureStore(tmp_path / "s").manifest.tables["edges"].details
    assert (details["listed"], details["loops"], details["repeats"]) == (9, 4, 3)


def test_directed_features_flow_from_source_to_target(tmp_path):
    assert hops(T, tmp_path, directed=True, operator="row", self_loops=False)[0] == pytest.approx([0, 1, 2, 0])


def test_a_negative_weight_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"edge 1 .* weight -1"):
        preprocess({**T, "weights": [1, -1]}, tmp_path / "s")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_and_options_match_the_dense_formula(tmp_path, small_shards, seed):
    rng = np.random.default_rng(seed)
    nodes, depth = int(rng.integers(2, 400)), int(rng.integers(1, 6))
    x = rng.standard_normal((nodes, int(rng.integers(1, 150))))
    edges = rng.integers(nodes, size=(2, int(rng.integers(3, 3000))))
    weights = rng.random(edges.shape[1], np.float32) if seed % 2 else None
    shape = {"directed": seed in (2, 3, 5), "operator": "row" if seed in (3, 4) else "symmetric"}
    given = rng.standard_normal(depth)
    restart = 0.8 ** np.arange(depth + 1)
    options, gains = [
        ({}, [0, *[1 / depth] * depth]),
        ({"hop_weights": given}, [0, *given]),
        ({"pagerank": 0.2}, restart / restart.sum()),
    ][seed % 3]
    graph = {"features": x, "edges": edges, "weights": weights}
    preprocess(graph, tmp_path, k=depth, self_loops=seed < 5, **shape, **options, **RAW)
    assert_close(
        by_id(tmp_path, "x_aug"), dense_sum(dense_operator(nodes, edges, weights, seed < 5, **shape), x, gains)
    )


def test_a_million_leaf_star_with_binary_features(tmp_path):
    leaves = 1_000_000
    x = (np.random.default_rng(0).random((leaves + 1, 3)) < [1, 0.5, 0.1]).astype(float)
    edges = np.stack([np.zeros(leaves, int), np.arange(1, leaves + 1)])
    preprocess({"features": x, "edges": edges}, tmp_path, k=2, max_k=2, **RAW)

    def hop(values):
        link = 1 / np.sqrt(2 * (leaves + 1))
        return np.vstack([values[0] / (leaves + 1) + link * values[1:].sum(0), values[1:] / 2 + link * values[0]])

    assert_close(by_id(tmp_path, "x_aug"), (hop(x) + hop(hop(x))) / 2)


def test_edges_whose_keys_collide_in_32_bits_both_survive(tmp_path):
    graph = {"features": np.ones((131_072, 1)), "edges": np.array([[0, 32_768], [5, 5]], np.int32)}
    assert preprocess(graph, tmp_path, k=1, directed=True)["edges"] == 2
    store = FeatureStore(tmp_path)
    assert sorted(store.ids.to_numpy()[store.column("degree").to_numpy() > 0]) == [0, 5, 32_768]


def test_no_kernel_call_spans_two_billion_entries():
    indptr = np.linspace(0, 3_228_124_712, 1001).astype(np.int64)
    bounds = block_bounds(indptr, MAX_BLOCK_ENTRIES)
    assert (bounds[0], bounds[-1]) == (0, 1000)
    assert 0 < np.diff(indptr[bounds]).min() <= np.diff(indptr[bounds]).max() < 2**31


@pytest.mark.parametrize("setting", ["inductive", "cold-start"])
def test_hidden_nodes_are_diffused_over_their_own_graph(tmp_path, setting):
    graph = arrays()
    preprocess(graph, tmp_path, k=2, scale="none", setting=setting)
    seen = {"train": graph["train"], "valid": ~graph["test"], "test": np.ones(600, bool)}
    for split, visible in seen.items():
        visible = graph["train"] if setting == "cold-start" else visible
        operator = dense_operator(600, graph["edges"][:, visible[graph["edges"]].all(0)])
        expected = dense_sum(operator, graph["features"], [0, 0.5, 0.5])
        assert_close(by_id(tmp_path, "x_aug")[graph[split]], expected[graph[split]])


def test_threads_node_order_and_a_spilled_graph_change_no_byte(tmp_path, monkeypatch, small_shards):
    graph = {**arrays(replace(SMALL, features=150)), "weights": np.arange(1.0, SMALL.edges + 1)}
    preprocess(graph, tmp_path / "plain")
    planned = Plan.operator
    changes = {"reorder": True, "block_entries": 300}
    monkeypatch.setattr(Plan, "operator", lambda *given: replace(planned(*given), spills=True, **changes))
    monkeypatch.setattr("infomlp.pipeline.runtime.machine.cores", lambda: 5)
    monkeypatch.setattr("infomlp.pipeline.diffusion.engine.PIECE_VALUES", 1000)
    monkeypatch.setattr("infomlp.pipeline.preprocessing.size.DENSE_DEGREE", 0)  # the sweep saves every depth
    preprocess(graph, tmp_path / "other")
    assert contents(tmp_path / "other") == contents(tmp_path / "plain")


def test_hops_equal_pyg_sign(tmp_path, pyg_imports):
    from torch_geometric.data import Data
    from torch_geometric.transforms import SIGN

    graph = arrays()
    data = Data(
        x=torch.tensor(graph["features"]),
        edge_index=torch.tensor(np.hstack([graph["edges"], graph["edges"][::-1]])).long(),
    )
    preprocess(data, tmp_path, k=3, keep_hops=True, self_loops=False, **RAW)
    expected = SIGN(3)(data)
    for k in (1, 2, 3):
        assert_close(by_id(tmp_path, f"hop_{k}"), expected[f"x{k}"].numpy())


@pytest.mark.parametrize(("theirs", "ours"), [("gcn", "symmetric"), ("rw", "row")])
def test_hops_and_x_aug_equal_dgl_sign_diffusion(tmp_path, theirs, ours):
    dgl = pytest.importorskip("dgl")
    source = arrays()
    graph = dgl.add_self_loop(dgl.to_bidirected(dgl.graph(tuple(source["edges"].astype(int)), num_nodes=600)))
    graph.ndata["feat"] = torch.tensor(source["features"])
    preprocess(graph, tmp_path, k=3, keep_hops=True, operator=ours, **RAW)
    diffused = dgl.SIGNDiffusion(3, diffuse_op=theirs)(graph).ndata
    expected = [diffused[f"out_feat_{k}"].numpy() for k in (1, 2, 3)]
    assert_close(by_id(tmp_path, "hop_3"), expected[2])
    assert_close(by_id(tmp_path, "x_aug"), sum(expected) / 3)


def test_edge_fraction_keeps_a_seeded_share(tmp_path):
    counts = [preprocess(arrays(), tmp_path / str(seed), edge_fraction=0.3, seed=seed)["edges"] for seed in (0, 1)]
    assert counts == pytest.approx([900, 900], abs=90)
    assert counts[0] != counts[1]


def test_scaling_is_fitted_on_training_nodes_and_survives_an_offset(tmp_path):
    from sklearn.preprocessing import StandardScaler

    graph = arrays()
    graph["features"][:, 0] += 100
    graph["features"][:, 1] = 3
    preprocess(graph, tmp_path, setting="transductive")
    raw = graph["features"].astype(float)
    assert_close(by_id(tmp_path, "x"), StandardScaler().fit(raw[graph["train"]]).transform(raw))


def test_word_counts_get_unit_rows(tmp_path):
    counts = np.random.default_rng(0).poisson(0.1, (600, 200)).astype(float)
    counts[0] = 0
    preprocess({**arrays(), "features": counts}, tmp_path)
    assert np.linalg.norm(by_id(tmp_path, "x"), axis=1) == pytest.approx([0] + [1] * 599, abs=1e-6)
