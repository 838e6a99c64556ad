import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import QUICK, SMALL, arrays, by_id, real, weights
from torch.nn.functional import cross_entropy, normalize

from infomlp.pipeline import evaluate, load_model, preprocess, train
from infomlp.pipeline.models.architecture import Architecture
from infomlp.pipeline.options import Training
from infomlp.pipeline.training import losses, presets, teacher
from infomlp.pipeline.training.device import Device
from infomlp.pipeline.training.dropout import Masks
from infomlp.pipeline.training.ensemble import join
from infomlp.pipeline.training.feed import StreamFeed
from infomlp.pipeline.training.loop import Trainer
from infomlp.pipeline.training.losses import decorrelation
from infomlp.pipeline.training.methods import find_method
from infomlp.pipeline.training.network import Network, new_network
from infomlp.pipeline.training.objective import Objective
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore, InputError, StoreError

PLAIN = Architecture()
DISTILL = find_method("distill")
SCARCE = replace(SMALL, split=(0.1, 0.3))
METHODS = ["infomlp", "mlp", "distill", "zaug", "sgc", "sign", "gpca"]
VARIANTS = [
    {"method": "distill", "ensemble": 2},
    {"method": "infomlp", "information": "infonce"},
    {"method": "infomlp", "information": "mine"},
]


def plain_loss(z, z_aug, alpha, beta):
    u, v = ((t - t.mean(0)) / (len(t) * (t.var(0, correction=0) + 1e-8)).sqrt() for t in (z, z_aug))
    squares = (u.T @ u).square()
    return alpha * (u - v).square().sum() + beta * (squares.sum() - squares.trace())


def relative(found, expected):
    return float((found.double() - expected).norm() / expected.norm())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.01)])
@pytest.mark.parametrize(("rows", "spread"), [(3, 1), (700, 1), (700, 1e-4)])
def test_the_loss_and_its_gradients_match_plain_float64(dtype, tolerance, rows, spread):
    torch.manual_seed(0)
    base = torch.randn(rows, 8) @ torch.randn(8, 48)
    low = [(scale * (base + torch.randn(rows, 48) + 2)).to(dtype).requires_grad_() for scale in (1, spread)]
    exact = [view.detach().double().requires_grad_() for view in low]
    ours, theirs = decorrelation(*low, 2e-3, 1e-3), plain_loss(*exact, 2e-3, 1e-3)
    assert ours.item() == pytest.approx(theirs.item(), rel=tolerance)
    for found, expected in zip(torch.autograd.grad(3 * ours, low), torch.autograd.grad(3 * theirs, exact)):
        assert relative(found, expected) < tolerance * (10 if rows == 3 else 1)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
@pytest.mark.parametrize("sparse", [False, True])
def test_the_whole_step_has_the_gradients_of_plain_float64(dtype, tolerance, sparse):
    import scipy.sparse as sp

    torch.manual_seed(0)
    x = torch.nn.functional.normalize((torch.rand(600, 300) < 0.02).float())
    x_aug, y = (x + x.roll(1, 0) + x.roll(2, 0)) / 6, torch.randint(4, (600,))
    ours = {name: weight.requires_grad_() for name, weight in new_network(PLAIN, [300], 64, 48, 4).items()}
    network = Network(PLAIN, ours, dtype)
    hidden, hidden_aug = (
        network.hidden([sp.csr_matrix(x) if sparse else x.to(dtype)]),
        network.hidden([x_aug.to(dtype)]),
    )
    loss = decorrelation(network.embed(hidden), network.embed(hidden_aug), 2e-3, 1e-5)
    (loss + cross_entropy(network.logits(hidden), y)).backward()
    w = {name: weight.detach().double().requires_grad_() for name, weight in ours.items()}
    z, z_aug = (
        (v.double() @ w["input0.weight"] + w["input0.bias"]).relu() @ w["embed.weight"] + w["embed.bias"]
        for v in (x, x_aug)
    )
    (plain_loss(z, z_aug, 2e-3, 1e-5) + cross_entropy(z @ w["head.weight"] + w["head.bias"], y)).backward()
    for name in ("input0.weight", "embed.weight", "head.weight"):
        assert relative(ours[name].grad, w[name].grad) < tolerance


def test_dropout_drops_its_share_and_the_same_gradients():
    own = {name: weight.abs().requires_grad_() for name, weight in new_network(PLAIN, [4], 500, 8, 2).items()}
    hidden = Network(PLAIN, own, torch.float32, Masks(0), dropout=0.3).hidden([torch.ones(200, 4)])
    hidden.sum().backward()
    assert (hidden == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert torch.equal(own["input0.bias"].grad, (hidden > 0).sum(0).float())


@pytest.mark.parametrize(("widths", "layers"), [([5], 1), ([5, 3, 4], 1), ([5, 3], 0), ([5, 3], 3)])
def test_a_joined_ensemble_gives_the_mean_of_its_members_logits(widths, layers):
    torch.manual_seed(0)
    architecture = Architecture(layers=layers, residual=True)
    members = [new_network(architecture, widths, 7, 6, 4) for _ in range(3)]
    inputs = [torch.randn(9, width) for width in widths]
    networks = [Network(architecture, own, torch.float32) for own in (join(members), *members)]
    joined, *each = (network.logits(network.hidden(inputs)) for network in networks)
    assert torch.allclose(joined, torch.stack(each).mean(0), atol=1e-6)


def test_an_ensemble_trains_each_member_as_it_would_alone(shared_store, tmp_path):
    options = {**QUICK, "epochs": 1, "dropout": 0, "input_dropout": 0, "precision": "float32"}
    result = train(shared_store, tmp_path / "three", ensemble=3, **options)
    train(shared_store, tmp_path / "one", **options)
    three, one = (load_model(tmp_path / name) for name in ("three", "one"))
    first, second, _ = np.split(three.weights["input0.weight"], 3, axis=1)
    assert np.allclose(first, one.weights["input0.weight"], atol=1e-6) and not np.allclose(first, second, atol=0.01)
    assert result["valid"] == pytest.approx(three.description["history"][0]["valid"])


def test_batches_hold_only_training_labels_and_teach_no_scored_node(tmp_path):
    graph = arrays(SCARCE)
    graph["features"][:, 0] = np.arange(600)
    graph["test"][:100] = False
    preprocess(graph, tmp_path, scale="none", setting="transductive")
    task, seen = Task(FeatureStore(tmp_path)), []
    for batch in StreamFeed(
        resolve(Training(method="distill"), task), task, Device.choose("cpu", "float32"), 1 << 30, 0, 1
    ).epoch(0):
        nodes = batch.inputs[0][:, 0].long().numpy()
        assert np.array_equal(batch.labelled, graph["train"][nodes])
        assert np.array_equal(batch.targets, graph["labels"][nodes] * graph["train"][nodes])
        assert np.array_equal(batch.teachable, ~(graph["valid"] | graph["test"])[nodes[: batch.uniform]])
        assert graph["train"][nodes[batch.uniform :]].sum() == graph["train"].sum()
        seen += nodes[: batch.uniform].tolist()
    assert sorted(seen) == list(range(600))


@pytest.fixture
def calm_teacher(monkeypatch):
    for name in ("DROPOUT", "INPUT_DROPOUT", "NOISE"):
        monkeypatch.setattr(teacher, name, 0)


def first_step(folder, **options):
    """The objective, its weights and a batch, on a transductive store of unit-length rows. There is no dropout."""
    graph = arrays(SCARCE)
    graph["test"][:200] = False  # nodes in no split get soft labels
    preprocess(graph, folder, scale="l2", setting="transductive")
    task, device = Task(FeatureStore(folder)), Device.choose("cpu", "float32")
    settings = resolve(Training(method="distill", hidden=32, dropout=0, input_dropout=0, **options), task)
    feed = StreamFeed(settings, task, device, 1 << 30, 0, 1)
    objective = Objective(settings, task, device, feed.labelled_share)
    torch.manual_seed(0)
    own = {name: weight.requires_grad_() for name, weight in DISTILL.new_weights(objective, feed).items()}
    return objective, own, next(feed.epoch(100))  # so late that the teacher's answers have their full weight


@pytest.mark.parametrize("renormalise", [False, True])
def test_distillation_has_the_loss_and_gradients_of_plain_float64(tmp_path, monkeypatch, calm_teacher, renormalise):
    monkeypatch.setattr(losses, "SURE", 0.5)
    given = {"alpha": 0.01, "beta": 1e-3, "soft_weight": 0.7, "teacher_weight": 0.3, "temperature": 0.5}
    objective, ours, batch = first_step(tmp_path, renormalise=renormalise, embedding=8, label_smoothing=0.2, **given)
    ours["teacher.head.weight"].data *= 10  # so that some answers are sure
    w, count = {name: weight.detach().double().requires_grad_() for name, weight in ours.items()}, batch.uniform

    def layer(name, values):
        return values @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def label_loss(logits):
        return cross_entropy(logits[batch.labelled], batch.targets[batch.labelled].long(), label_smoothing=0.2)

    def centred_and_length(name, values):
        every = torch.tensor(by_id(tmp_path, name)).double()
        if renormalise:
            values, every = normalize(values.double()), normalize(every)
        return values.double() - every.mean(0), (every - every.mean(0)).square().sum(1).mean().sqrt()

    views = [centred_and_length(name, values) for name, values in zip(("x", "x_aug"), batch.inputs)]
    sums = [
        layer(f"teacher.input{n}", teacher.INPUT_SIZE * values / length) for n, (values, length) in enumerate(views)
    ]
    hidden_aug = torch.cat(sums, 1).relu()
    teachers = layer("teacher.head", hidden_aug)
    chances = teachers[:count].detach().softmax(1)
    priors = torch.tensor(objective.task.priors)
    answers = normalize(chances * ((priors + 1e-4) / (chances.mean(0) + 1e-4)) ** teacher.ALIGNMENT, p=1)
    gaps = teachers[:count].softmax(1) - normalize(answers ** (1 / losses.SHARPENING), p=1)
    is_sure = answers.amax(1) > losses.SURE
    sizes = sum((teacher.INPUT_SIZE * w[f"teacher.input{n}.weight"]).square().sum() for n in (0, 1))
    expected = 0.3 * label_loss(teachers) + (gaps.square().sum(1) * is_sure).mean() + teacher.DECAY / 2 * sizes

    z = layer("embed", layer("input0", views[0][0]).relu())
    logits = layer("head", z)
    taught = cross_entropy(logits[:count][batch.teachable], normalize(answers**2, p=1)[batch.teachable])
    expected = expected + objective.labelled_share * label_loss(logits) + 0.7 * taught
    expected = expected + plain_loss(z[:count], layer("teacher.embed", hidden_aug.detach())[:count], 0.01, 1e-3)

    found = DISTILL.loss(objective, ours, batch)
    assert 0 < is_sure.sum() < count
    assert found.item() == pytest.approx(expected.item(), rel=1e-4)
    names = [name for name in ours if name != "teacher.embed.bias"]  # the graph terms centre it away
    gradients = torch.autograd.grad(found, [ours[name] for name in names])
    for name, gradient, exact in zip(names, gradients, torch.autograd.grad(expected, [w[name] for name in names])):
        assert relative(gradient, exact) < 1e-3, name


def test_the_teachers_answers_reach_no_scored_node(tmp_path, calm_teacher):
    objective, own, batch = first_step(tmp_path, alpha=0, beta=0)
    raw = batch.inputs[0].clone().requires_grad_()
    for name in ("teacher.input0.weight", "teacher.head.weight"):  # so that only the student's loss has a slope in x
        own[name].data.zero_()
    DISTILL.loss(objective, own, replace(batch, inputs=[raw, batch.inputs[1]])).backward()
    assert torch.equal(raw.grad[: batch.uniform].any(1), batch.teachable)
    assert not batch.teachable.all()


def test_defaults_move_smoothly_with_the_number_of_labels():
    few, many = {"learning_rate": 1e-3, "label_smoothing": 0.1}, {"learning_rate": 4e-3, "dropout": 0.5}
    assert presets.between(few, many, 0.5) == {"learning_rate": 2e-3, "label_smoothing": 0.05, "dropout": 0.25}
    rates = np.array([presets.by_labels(few, many, round(1.1**n))["learning_rate"] for n in range(150)])
    assert (rates[0], rates[-1]) == (1e-3, 4e-3)
    assert np.all((rates[1:] >= rates[:-1]) & (rates[1:] < 1.06 * rates[:-1]))


@pytest.mark.parametrize(("given", "width"), [({}, 512), ({"hidden": 32}, 32), ({"embedding": 100}, 100)])
def test_the_graph_terms_weigh_the_same_at_any_width(shared_store, given, width):
    settings = resolve(Training(method="infomlp", **given), Task(FeatureStore(shared_store)))
    assert settings.embedding == width
    assert (settings.alpha * width, settings.beta * width**2) == pytest.approx((1.3, 2))


def trained(graph, folder, setting):
    from infomlp.pipeline import add

    summary = preprocess(graph, folder, setting=setting, max_k=3, keep_hops=True)
    add(folder, "gpca", components=8, beta=0.2)
    models = []
    for options in [*({"method": method} for method in METHODS), *VARIANTS]:
        train(folder, file := folder / f"{len(models)}.model", **options, **QUICK)
        models.append((weights(file), load_model(file).decider))
    return models, summary["k"], summary["entropy"], FeatureStore(folder).manifest.transforms


@pytest.mark.parametrize("setting", ["transductive", "inductive", "cold-start"])
def test_no_method_learns_anything_from_test_nodes(tmp_path, setting):
    graph, rng = arrays(), np.random.default_rng(1)
    changed = {**graph, "labels": np.where(graph["test"], rng.integers(5, size=600), graph["labels"] + 1)}
    graph["labels"] = graph["labels"] + 1  # so the changed test labels add a class that sorts first
    if setting != "transductive":
        changed["features"] = np.where(
            graph["test"][:, None], 100 * rng.random((600, 20), np.float32), graph["features"]
        )
        new = np.stack([rng.choice(np.flatnonzero(graph["test"]), 900), rng.integers(600, size=900)])
        changed["edges"] = np.hstack([graph["edges"][:, ~graph["test"][graph["edges"]].any(0)], new])
    assert trained(graph, tmp_path / "a", setting) == trained(changed, tmp_path / "b", setting)
    assert np.array_equal(*(by_id(tmp_path / name, "x_aug")[~graph["test"]] for name in "ab"))


@pytest.fixture(scope="module")
def scarce_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("scarce")
    preprocess(
        arrays(replace(SMALL, nodes=2000, edges=12_000, features=48, classes=6, split=(0.02, 0.3))),
        path,
        setting="transductive",
        neighbours=False,
    )
    return path


@pytest.mark.parametrize("options", VARIANTS)  # test_methods.py has each method with its defaults
def test_the_graph_helps_where_labels_are_scarce(scarce_store, tmp_path, options):
    common = {"hidden": 128, "epochs": 60, "learning_rate": 0.005}
    plain = train(scarce_store, tmp_path / "mlp", method="mlp", **common)
    assert train(scarce_store, tmp_path / "m", **options, **common)["valid"] > plain["valid"] + 0.03


def test_validation_chooses_a_plain_mlp_where_edges_join_unlike_nodes(tmp_path, monkeypatch):
    preprocess(real("texas"), tmp_path / "s")
    options = {**QUICK, "epochs": 30}
    plain = train(tmp_path / "s", tmp_path / "mlp", method="mlp", **options)
    chosen = train(tmp_path / "s", tmp_path / "infomlp", **options)
    asked = train(tmp_path / "s", tmp_path / "asked", alpha=3e-3, **options)
    assert weights(chosen["model"]) == weights(plain["model"])
    assert asked["valid"] < plain["valid"]
    assert "plain MLP" in chosen["notes"][0] and "notes" not in asked

    train_epoch = Trainer.train_epoch

    def stop_in_the_rival(trainer, epoch):
        return train_epoch(trainer, epoch) if trainer.settings.alpha or epoch < 3 else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "train_epoch", stop_in_the_rival)
        train(tmp_path / "s", tmp_path / "resumed", checkpoint_seconds=0, **options)
    assert weights(train(tmp_path / "s", tmp_path / "resumed", **options)["model"]) == weights(plain["model"])


def test_validation_keeps_the_graph_where_it_helps_although_the_probe_doubts_it(scarce_store, tmp_path, monkeypatch):
    options = {"method": "distill", "hidden": 32, "epochs": 20}
    sure = train(scarce_store, tmp_path / "sure", **options)
    monkeypatch.setattr("infomlp.pipeline.training.resolving.CLEAR_LOSS", -1)
    assert resolve(Training(**options), Task(FeatureStore(scarce_store))).rival
    assert weights(train(scarce_store, tmp_path / "doubted", **options)["model"]) == weights(sure["model"])


def test_input_sorted_by_class_streams_as_well_as_a_full_shuffle(tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.storage.shards.GROUP_BYTES", 125 * 80)
    graph = arrays(replace(SMALL, nodes=15_000, classes=10, communities=10, split=(0.667, 0.3)))
    order = np.argsort(graph["labels"], kind="stable")
    preprocess(
        {key: value if key == "edges" else value[order] for key, value in graph.items()},
        tmp_path / "s",
        k=1,
        neighbours=False,
    )
    assert max(FeatureStore(tmp_path / "s").manifest.shard_rows) == 1000
    options = {
        "method": "mlp",
        "batch_size": 100,
        "epochs": 4,
        "hidden": 32,
        "precision": "float32",
        "averaging": 0,
        "learning_rate": 1e-3,
    }
    whole = train(tmp_path / "s", tmp_path / "whole", **options)
    monkeypatch.setattr("infomlp.pipeline.training.session.stream_budget", lambda *_: 2000 * 80)
    assert train(tmp_path / "s", tmp_path / "streamed", **options)["valid"] == pytest.approx(whole["valid"], abs=0.01)
    assert weights(tmp_path / "whole") != weights(tmp_path / "streamed")


def test_stops_early_and_keeps_the_best_epoch(shared_store, tmp_path):
    result = train(
        shared_store, tmp_path / "m", hidden=32, learning_rate=0.02, patience=5, precision="float32", device="cpu"
    )
    history = load_model(tmp_path / "m").description["history"]
    assert result["best_epoch"] + 5 <= result["epochs"] < 200
    assert result["valid"] == pytest.approx(max(epoch["valid"] for epoch in history))


def test_a_seed_repeats_and_leaves_the_callers_generator_alone(shared_store, tmp_path):
    state = torch.get_rng_state()
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        train(shared_store, tmp_path / name, seed=seed, **QUICK)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")
    assert torch.equal(state, torch.get_rng_state())


def test_a_model_is_replaced_only_when_asked(shared_store, tmp_path):
    first = train(shared_store, tmp_path / "m", **QUICK)
    assert train(shared_store, tmp_path / "m", **QUICK) == first
    with pytest.raises(StoreError, match="--overwrite"):
        train(shared_store, tmp_path / "m", seed=1, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == ["m"]


def test_flags_override_a_config_and_typos_fail(shared_store, tmp_path):
    (config := tmp_path / "c.json").write_text(json.dumps({"method": "mlp", "hidden": 8, "epochs": 1}))
    train(shared_store, tmp_path / "m", config=config, hidden=4)
    used = load_model(tmp_path / "m").description["options"]
    assert (used["method"], used["hidden"], used["epochs"]) == ("mlp", 4, 1)
    config.write_text('{"hiden": 8}')
    with pytest.raises(InputError, match=r"c\.json.*Did you mean 'hidden'"):
        train(shared_store, tmp_path / "n", config=config)
    with pytest.raises(InputError, match="--dropout must be from 0 to"):
        train(shared_store, tmp_path / "n", dropout=2)


def test_imbalanced_labels_get_a_ranking_metric_and_a_useful_threshold(tmp_path):
    data = np.load(real("tolokers") / "tolokers.npz")
    masks = {
        ours: data[f"{theirs}_masks"][0] for ours, theirs in (("train", "train"), ("valid", "val"), ("test", "test"))
    }
    preprocess(
        {"features": data["node_features"], "edges": data["edges"], "labels": data["node_labels"], **masks},
        tmp_path / "s",
        neighbours=False,
    )
    result = train(tmp_path / "s", tmp_path / "m", epochs=30, hidden=64, embedding=64, learning_rate=0.01)
    assert (result["metric"], result["baseline"]) == ("roc-auc", 0.5)
    assert result["test"] >= 0.72
    assert result["by_class"][1]["recall"] > 0.3


def test_class_weights_lift_the_rare_classes(tmp_path):
    graph = arrays(replace(SMALL, nodes=3000, classes=12, communities=12))
    preprocess({**graph, "labels": np.minimum(graph["labels"], 2)}, tmp_path / "s", neighbours=False)
    results = [
        train(tmp_path / "s", tmp_path / w, class_weights=w, metric="roc-auc", epochs=15, hidden=32)
        for w in ("none", "balanced")
    ]
    plain, weighted = (min(row["recall"] for row in result["by_class"]) for result in results)
    assert weighted > plain + 0.1


def test_labels_per_class(source, tmp_path):
    preprocess(source, tmp_path, labels_per_class=7)
    store = FeatureStore(tmp_path)
    assert store.labels.counts(store.rows("train")).tolist() == [7, 7, 7]


def test_cora_reaches_the_scores_of_the_literature(tmp_path):
    preprocess(real("cora"), tmp_path / "s")
    result = train(tmp_path / "s", tmp_path / "m", hidden=256, embedding=128, epochs=150)  # a fifth of the usual time
    assert result["test"] >= 0.8
    assert evaluate(tmp_path / "m", tmp_path / "s")["score"] == result["test"]
    preprocess(real("cora"), tmp_path / "raw", scale="none", max_k=1)
    test = FeatureStore(tmp_path / "raw").to_numpy("x", "test")
    assert np.mean(load_model(tmp_path / "m").predict(test["x"]) == test["label"]) == result["test"]
    assert 0.54 < train(tmp_path / "s", tmp_path / "mlp", method="mlp")["test"] < 0.63
