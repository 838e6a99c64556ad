"""The report's figures."""

import io
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass

import matplotlib
import matplotlib.rcsetup
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...storage import shards
from ...storage.store import FeatureStore
from ..models.model import Model

# The Okabe-Ito palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666")
# What fits along one axis and can still be read.
MAX_CLASSES = 20
MAX_NAME_LENGTH = 20


def _style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # a class named "$x$" is text
            "svg.fonttype": "none",
            "svg.hashsalt": "infomlp",  # the same figure gives the same bytes
            "font.size": 10,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
            "legend.frameon": False,
        }
    )


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: Figure

    def render(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        with _style(), warnings.catch_warnings(action="ignore", category=UserWarning):
            self.figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
        return buffer.getvalue()


def _panels(count: int, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _distances(store: FeatureStore) -> Chart | None:
    rows = shards.read_table(store.root, store.manifest.tables["entropy"].shards[0]).to_pylist()
    rows = [row for row in rows if row["k"] in (0, store.manifest.k)]
    if not rows:
        return None
    figure, panels = _panels(len(rows))
    for axes, row in zip(panels, rows):
        edges = np.linspace(0, row["largest"], len(row["edges"]) + 1)
        for column, label in (("edges", "edges"), ("non_edges", "non-edges")):
            density = np.array(row[column]) / sum(row[column]) / edges[1]
            axes.stairs(density, edges, fill=True, alpha=0.6, label=label)
        entropy = store.manifest.sweep["entropy"][row["k"]]
        title = f"K = {row['k']}" + ("" if entropy is None else f", H = {entropy:.3f}")
        axes.set(title=title, xlabel="distance", ylabel="density")
    panels[0].legend()
    return Chart(
        "Distances between nodes", "The less the two overlap, the more the features say about the edges.", figure
    )


def _depths(store: FeatureStore) -> Chart | None:
    sweep = store.manifest.sweep
    measures = [
        ("entropy (nats)", sweep["entropy"], sweep["entropy_error"]),
        ("validation probe", sweep["probe"], sweep["probe_error"]),
    ]
    series = [(label, values, errors) for label, values, errors in measures if values[0] is not None]
    if not series:
        return None
    figure, panels = _panels(len(series))
    for axes, (label, values, errors), colour in zip(panels, series, COLOURS[::2]):
        heights = np.array(values, float)
        bars = np.array(errors, float)
        axes.errorbar(range(len(values)), heights, bars, marker="o", markersize=4, capsize=3, color=colour)
        axes.axvline(store.manifest.k, color="#999999", linestyle=":")
        axes.set(xlabel="K", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return Chart(
        "Choosing K",
        "Bars are one standard error. The probe is a nearest-class-mean score. The dotted line is the stored K.",
        figure,
    )


def _curves(models: dict[str, Model]) -> Chart:
    figure, (losses, scores) = _panels(2)
    for model in models.values():
        history = model.description["history"]
        best = model.description["result"]["best_epoch"] - 1
        epochs = range(1, len(history) + 1)
        losses.plot(epochs, [epoch["loss"] for epoch in history])
        scores.plot(epochs, np.array([epoch["valid"] for epoch in history], float), marker="o", markevery=[best])
    losses.set(xlabel="epoch", ylabel="training loss")
    scores.set(xlabel="epoch", ylabel="validation score")
    scores.legend(scores.lines, list(models))
    return Chart("Learning curves", "The dot marks the weights that were kept. Each method has its own loss.", figure)


def _short_name(name: object) -> str:
    """A control character would make the SVG invalid."""
    return "".join(filter(str.isprintable, str(name)))[:MAX_NAME_LENGTH]


def _classes(models: dict[str, Model]) -> Chart | None:
    tables = {
        name: {row["class"]: row for row in m.description["result"].get("by_class", [])} for name, m in models.items()
    }
    largest = sorted(next(iter(tables.values())).values(), key=lambda row: -row["nodes"])[:MAX_CLASSES]
    if not largest:
        return None
    figure, (axes,) = _panels(1, 3.4)
    places = np.arange(len(largest))
    group_width = 0.8  # of one class's bars together, which leaves a gap before the next class
    width = group_width / len(tables)
    for offset, table in enumerate(tables.values()):
        recalls = [table[row["class"]]["recall"] if row["class"] in table else 0 for row in largest]
        axes.bar(places + (offset + 0.5) * width - group_width / 2, recalls, width)
    names = [f"{_short_name(row['class'])} ({row['nodes']:,})" for row in largest]
    axes.set_xticks(places, names, rotation=30, ha="right")
    axes.set(ylabel="recall", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(axes.containers, list(tables), loc="upper left", bbox_to_anchor=(1, 1))
    return Chart(
        "Recall by class",
        f"On the test nodes, whose number is in brackets; the {MAX_CLASSES} largest classes at most.",
        figure,
    )


def draw(store: FeatureStore, models: dict[str, Model]) -> dict[str, Chart]:
    with _style():
        charts = {"distances": _distances(store), "depth": _depths(store)}
        if models:
            charts |= {"learning": _curves(models), "classes": _classes(models)}
    return {name: chart for name, chart in charts.items() if chart}
