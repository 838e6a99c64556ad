"""The figures that set the models side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...storage.store import FeatureStore
from ..models.number_metrics import ERRORS, OF_NUMBERS
from ..models.with_edges import WithEdges
from ..training.stopping import best_epoch
from .breakdowns import SMALLEST_BIN, edge_groups, joined_bins
from .candidates import Answers, Candidate, Sample
from .charts import GREY, Chart, as_percent, as_scores, legend_beside, panels, slant_if_crowded
from .names import IN_A_CHART, short_name

MAX_CLASSES = 20  # what fits along one axis and can still be read


def _answered(candidates: Sequence[Candidate]) -> list[tuple[Candidate, Answers, str]]:
    """Each has one colour in every figure."""
    return [(one, one.answers, f"C{place}") for place, one in enumerate(candidates) if one.answers]


def by_edges(candidates: Sequence[Candidate], store: FeatureStore, sample: Sample) -> Chart:
    groups = edge_groups(store.column("degree").to_numpy()[sample.rows])
    metric = candidates[0].metric
    if metric == "r2":  # it would judge each group against that group's own spread
        metric = "mae"
    figure, (axes,) = panels(1, 3.2)
    for one, answers, colour in _answered(candidates):
        scores = [answers.outcome.subset(group.members).score(metric, answers.decider) for group in groups]
        axes.plot(np.array(scores, float), marker="o", color=colour, linestyle="-" if one.model else "--")
    names = [f"{group.name}\n({group.members.sum():,})" for group in groups]
    axes.set_xticks(range(len(groups)), names)
    axes.set(xlabel="edges of a node (nodes)", ylabel=metric, xlim=(-0.5, len(groups) - 0.5))
    as_scores(axes.yaxis, metric)
    if any(one.model and one.model.target and one.model.target.is_logarithmic for one in candidates):
        axes.set_yscale("log")
    legend_beside(figure, axes.lines, [one.name for one in candidates])
    caption = f"On {sample}. A group of few nodes has a rough score."
    if metric in ERRORS:
        caption += f" The {metric} is an error, so lower is better."
    if store.setting == "cold-start":
        caption += " In a cold-start store, no model reads these edges."
    return Chart("Scores by number of edges", caption, figure)


def calibration(candidates: Sequence[Candidate], sample: Sample) -> Chart:
    figure, (curves, shares) = panels(2, 3.4)
    models = [(one, answers, colour) for one, answers, colour in _answered(candidates) if one.model]
    for _, answers, colour in models:
        claimed, came_true = joined_bins(*answers.reliability.curve())
        curves.plot(claimed, came_true, marker="o", markersize=4, color=colour, clip_on=False)
        counts = answers.reliability.count
        shares.stairs(counts / counts.sum(), np.linspace(0, 1, len(counts) + 1), color=colour, linewidth=1.5)
    legend_beside(figure, curves.lines, [one.name for one, _, _ in models])
    curves.plot([0, 1], [0, 1], color=GREY, linestyle=":", zorder=0)

    answers = models[0][1]
    if answers.decider.multilabel:
        claim = "probability of a label"
    elif answers.decider.positive is None:
        claim = "probability of the predicted class"
    else:
        claim = f"probability of {short_name(answers.names[answers.decider.positive], IN_A_CHART)}"
    curves.set(xlabel=claim, ylabel="share that came true", xlim=(0, 1), ylim=(0, 1))
    shares.set(xlabel=claim, ylabel="share of all answers", xlim=(0, 1))
    for axes in (curves, shares):
        as_percent(axes.xaxis, axes.yaxis)
    caption = (
        f"On {sample}. Below the dotted line, a probability is too high; above it, too low. "
        f"A dot stands for {SMALLEST_BIN} answers or more."
    )
    return Chart("Calibration", caption, figure)


def recall_by_class(candidates: Sequence[Candidate], sample: Sample) -> Chart | None:
    answered = _answered(candidates)
    largest = sorted(answered[0][1].by_class, key=lambda row: -row["nodes"])[:MAX_CLASSES]
    if not largest:
        return None
    figure, (axes,) = panels(1, 3.4)
    places = np.arange(len(largest))
    group_width = 0.8  # of one class's bars together, which leaves a gap before the next class
    width = group_width / len(answered)
    for offset, (_, answers, colour) in enumerate(answered):
        recalls = {str(row["class"]): row["recall"] for row in answers.by_class}
        heights = [recalls[str(row["class"])] for row in largest]
        axes.bar(places + (offset + 0.5) * width - group_width / 2, heights, width, color=colour)
    names = [f"{short_name(row['class'], IN_A_CHART)} ({row['nodes']:,})" for row in largest]
    axes.set_xticks(places, names, minor=False, **slant_if_crowded(names))
    axes.set(ylabel="recall", ylim=(0, 1))
    as_percent(axes.yaxis)
    legend_beside(figure, [bars[0] for bars in axes.containers], [one.name for one in candidates])
    caption = f"On {sample}, with each class's number in brackets."
    if len(answered[0][1].by_class) > MAX_CLASSES:
        caption += f" These are the {MAX_CLASSES} largest classes."
    return Chart("Recall by class", caption, figure)


def learning(candidates: Sequence[Candidate]) -> Chart:
    figure, (losses, scores) = panels(2)
    is_by_loss = candidates[0].metric in OF_NUMBERS  # what chose the epoch
    for place, one in enumerate(candidates):
        if one.model is None:
            continue
        history = one.model.description["history"]
        best = one.model.description["result"]["best_epoch"] - 1
        if isinstance(one.model, WithEdges):
            history = one.model.description["edges"]["networks"]["deep"]["history"]
            best = best_epoch(history, one.model.description["result"]["metric"])
        epochs = range(1, len(history) + 1)
        valid = np.array([epoch["valid_loss"] if is_by_loss else epoch["valid"] for epoch in history], float)
        losses.plot(epochs, [epoch["loss"] for epoch in history], color=f"C{place}")
        scores.plot(epochs, valid, marker="o", markevery=[best], color=f"C{place}")
    losses.set(xlabel="epoch", ylabel="training loss")
    scores.set(xlabel="epoch", ylabel="validation loss" if is_by_loss else "validation score")
    as_scores(scores.yaxis, candidates[0].metric)
    for axes in (losses, scores):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_beside(figure, scores.lines, [one.name for one in candidates if one.model])
    caption = "The dot marks the weights that were kept. Each method has its own loss."
    if any(isinstance(one.model, WithEdges) for one in candidates):
        caption += " A hybrid model's curves are those of its deep network, on nodes with edges."
    return Chart("Learning curves", caption, figure)
