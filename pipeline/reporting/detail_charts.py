"""The figures about the one model that the report recommends."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from ...storage.store import FeatureStore
from ..models.number_metrics import ERRORS, OF_NUMBERS
from . import contributions
from .breakdowns import Curve, confusions, precision_against_recall
from .candidates import Answers, Candidate, Leaders, Sample
from .charts import COLOURS, GREY, Chart, as_percent, panels, slant_if_crowded, stacked
from .contributions import Ablation, Contribution, can_ablate
from .names import IN_A_CHART, short_name, show_score

# What fits and can still be read.
MAX_CLASSES = 12
MAX_BARS = 15
DARK = 0.55  # a cell of a greater share gets white text
MARKED_CUTS = (0.9, 0.7, 0.5)
MARK_SPACING = 0.08  # of recall, so that two marks' texts do not meet


def _most_confused(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """The classes of the commonest mistakes, in their own order, and the confusions among those."""
    matrix = confusions(answers.outcome, answers.decider)
    cells = matrix.tocoo()
    order = np.lexsort((-cells.data, cells.row == cells.col))  # mistakes first, then hits
    involved = np.column_stack([cells.row[order], cells.col[order]]).ravel().tolist()
    present = np.flatnonzero(answers.outcome.counts(answers.decider).actual).tolist()
    shown = np.sort(list(dict.fromkeys(involved + present))[:MAX_CLASSES]).astype(int)
    return shown, matrix[shown][:, shown].toarray()


def confusion(name: str, answers: Answers, sample: Sample) -> Chart | None:
    shown, cells = _most_confused(answers)
    if not len(shown):
        return None
    nodes = answers.outcome.counts(answers.decider).actual[shown]
    names = [short_name(answers.names[place], IN_A_CHART) for place in shown]
    columns = list(names)
    caption = f"On {sample}. A cell counts nodes, and is darker for a greater share of its row."
    if answers.decider.multilabel:
        cells = np.column_stack([cells, nodes - cells.diagonal()])
        columns.append("missed in all")
        caption += " Off the diagonal, the row's label was missed and the column's was wrongly given."
    elif (others := nodes - cells.sum(axis=1)).any():
        cells = np.column_stack([cells, others])
        columns.append("any other")
    if len(answers.names) > MAX_CLASSES:
        caption += f" Of {len(answers.names):,} classes, these are the ones in the commonest mistakes."

    figure, (axes,) = panels(1, 1.5 + 0.3 * len(shown))
    shares = cells / np.maximum(nodes, 1)[:, None]
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for row, column in zip(*np.nonzero(cells)):
        colour = "white" if shares[row, column] > DARK else "black"
        axes.text(column + 0.5, row + 0.5, f"{cells[row, column]:,}", ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, minor=False, **slant_if_crowded(columns))
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set(xlabel="predicted", ylabel="true class", ylim=(len(names), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return Chart(f"What {short_name(name)} confuses", caption, figure)


def _mark_cuts(axes: Axes, curve: Curve, taken: float) -> None:
    """`taken` is the recall at which the model's own dot stands."""
    marked = [taken]
    for cut in MARKED_CUTS:
        place = np.count_nonzero(curve.cuts >= cut) - 1
        if place >= 0 and all(abs(curve.recall[place] - recall) > MARK_SPACING for recall in marked):
            point = (curve.recall[place], curve.precision[place])
            axes.plot(*point, marker="o", markersize=4, color=GREY, clip_on=False)
            axes.annotate(f"{cut}", point, xytext=(-3, -12), textcoords="offset points", ha="right", color=GREY)
            marked.append(point[0])


def _draw_curve(axes: Axes, curve: Curve, answers: Answers) -> None:
    counts = answers.outcome.counts(answers.decider)
    classes = slice(None) if answers.decider.positive is None else [answers.decider.positive]
    hits, actual, called = (values[classes].sum() for values in (counts.hits, counts.actual, counts.called))
    axes.plot(curve.recall, curve.precision)
    _mark_cuts(axes, curve, hits / actual)
    if called:
        axes.plot(hits / actual, hits / called, "o", color=COLOURS[5], clip_on=False, label="as it predicts")
        axes.legend(loc="lower left")


def precision_recall(name: str, answers: Answers, sample: Sample) -> Chart | None:
    curve = precision_against_recall(answers.outcome, answers.decider)
    if curve is None:
        return None
    figure, (whole, each) = panels(2, 3.4)
    _draw_curve(whole, curve, answers)
    rows = answers.by_class
    nodes = np.array([row["nodes"] for row in rows])
    points = [row["recall"] for row in rows], [row["precision"] or 0 for row in rows]
    each.scatter(*points, s=10 + 190 * nodes / nodes.max(), alpha=0.5, linewidths=0, clip_on=False)
    positive = answers.decider.positive
    subject = "All classes" if positive is None else f"Class {short_name(answers.names[positive], IN_A_CHART)}"
    for axes, title in ((whole, f"{subject}, by the cut on probability"), (each, "Each class, as it predicts")):
        axes.set(title=title, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        as_percent(axes.xaxis, axes.yaxis)
    caption = (
        f"On {sample}. Acting only on probabilities above a cut, such as the grey ones, trades recall for precision. "
        "On the right, a larger dot is a larger class; the table of classes below names them."
    )
    return Chart(f"Precision against recall of {short_name(name)}", caption, figure)


def _draw_bars(axes: Axes, title: str, found: Sequence[Contribution], colour: str, metric: str) -> None:
    if metric in OF_NUMBERS:
        gains = [one.gain for one in found]
        texts = [show_score(gain, metric) for gain in gains]
        axes.set_xlabel(f"validation {metric} {'saved' if metric in ERRORS else 'gained'}")
    else:
        gains = [100 * one.gain for one in found]
        texts = [f"{gain:+.1f}" for gain in gains]
        axes.set_xlabel(f"points of validation {metric}")
    bars = axes.barh(range(len(found)), gains, 0.6, color=colour)
    axes.bar_label(bars, texts, padding=3)
    axes.set_yticks(range(len(found)), [one.name for one in found])
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    axes.set(title=title, ylim=(len(found) - 0.5, -0.5))
    axes.label_outer()
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)


def contribution(chosen: Candidate, leaders: Leaders, store: FeatureStore) -> Chart | None:
    """On validation nodes, since a user may drop features by it, and the test score should stay a test."""
    sample = Sample.of(store, "valid")
    chosen = chosen.without_edges or chosen  # the neighbour sets mix the features
    if chosen.model is None or chosen.valid is None:
        return None
    name = short_name(chosen.name, IN_A_CHART)
    of_features = []
    of_graph = contributions.of_graph(leaders)
    if can_ablate(chosen.model, store):
        ablation = Ablation(chosen.model, store, sample)
        of_features = ablation.of_features()
        if chosen.needs_graph:
            of_graph.insert(0, Contribution(f"diffused features over\nown ones, in {name}", ablation.of_diffusion()))
        caption = f"Features: what {name} loses on {ablation.sample} when nodes swap those values at random. "
        caption += "Features that repeat each other each seem to give little."
        if len(of_features) > MAX_BARS:
            caption += f" These are the {MAX_BARS} largest of {len(of_features):,}."
    else:
        caption = f"{name} mixes its features through the graph, so they cannot be taken apart."
    if not (leaders.plain and leaders.taught):
        caption += " To see what learning from the graph gives, report on an mlp and an infomlp model together."

    sides = [("Features", of_features[:MAX_BARS], COLOURS[0], 1), ("The graph", of_graph, COLOURS[1], 1.5)]
    sides = [side for side in sides if side[1]]
    if not sides:
        return None
    figure, all_axes = stacked([0.27 * len(found) * lines for _, found, _, lines in sides])
    for axes, (title, found, colour, _) in zip(all_axes, sides):
        _draw_bars(axes, title, found, colour, chosen.metric)
    if all(one.gain >= 0 for _, found, _, _ in sides for one in found):
        all_axes[0].set_xlim(left=0)
    return Chart("What the score is owed to", caption, figure)
