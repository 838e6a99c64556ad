"""Losses and gradients, against plain float64."""

from dataclasses import replace

import pytest
import torch
from helpers import SMALL, arrays, by_id
from torch.nn.functional import cross_entropy, normalize

from infomlp.pipeline import preprocess
from infomlp.pipeline.models.architecture import Architecture
from infomlp.pipeline.options import Training
from infomlp.pipeline.training import losses, teacher
from infomlp.pipeline.training.device import Device
from infomlp.pipeline.training.dropout import Masks
from infomlp.pipeline.training.ensemble import join
from infomlp.pipeline.training.feed import StreamFeed
from infomlp.pipeline.training.losses import decorrelation
from infomlp.pipeline.training.methods import find_method
from infomlp.pipeline.training.network import Network, new_network
from infomlp.pipeline.training.objective import Objective
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore

PLAIN = Architecture()
DISTILL = find_method("distill")
SCARCE = replace(SMALL, split=(0.1, 0.3))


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
    objective = Objective(settings, task, device)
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
