"""The report's figures."""

import io
import warnings
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...storage import shards
from ...storage.store import FeatureStore
from ..models.model import Model

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666")
MAX_CLASSES = 20
STYLE: Any = {
    "text.parse_math": False,  # a class named "$x$" is text
    "svg.fonttype": "none",
    "svg.hashsalt": "infomlp",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=COLOURS),
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    figure: Figure

    def render(self, kind: str) -> bytes:
        buffer = io.BytesIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
            self.figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
        return buffer.getvalue()


def _panels(count: int, height: float = 2.9) -> tuple[Figure, Any]:
    figure = Figure((10, height), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def _distances(store: FeatureStore) -> Chart | None:
    rows = shards.read_table(store.root, store.manifest.tables["entropy"].shards[0]).to_pylist()
    if not (rows := [row for row in rows if row["k"] in (0, store.manifest.k)]):
        return None
    figure, panels = _panels(len(rows))
    for axes, row in zip(panels, rows):
        edges = np.linspace(0, row["largest"], len(row["edges"]) + 1)
        for column, label in (("edges", "edges"), ("non_edges", "non-edges")):
            axes.stairs(np.array(row[column]) / sum(row[column]) / edges[1], edges, fill=True, alpha=0.6, label=label)
        entropy = store.manifest.sweep["entropy"][row["k"]]
        title = f"K = {row['k']}" + ("" if entropy is None else f", H = {entropy:.3f}")
        axes.set(title=title, xlabel="distance", ylabel="density")
    panels[0].legend()
    return Chart(
        "Distances between nodes", "The less the two overlap, the more the features say about the edges.", figure
    )


def _depths(store: FeatureStore) -> Chart | None:
    sweep = store.manifest.sweep
    series = [
        (key, label)
        for key, label in (("entropy", "entropy (nats)"), ("probe", "validation probe"))
        if sweep[key][0] is not None
    ]
    if not series:
        return None
    figure, panels = _panels(len(series))
    for axes, (key, label), colour in zip(panels, series, COLOURS[::2]):
        axes.errorbar(
            range(len(sweep[key])), sweep[key], sweep[f"{key}_error"], marker="o", markersize=4, capsize=3, color=colour
        )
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
        history, best = model.description["history"], model.description["result"]["best_epoch"] - 1
        epochs = range(1, len(history) + 1)
        losses.plot(epochs, [epoch["loss"] for epoch in history])
        scores.plot(epochs, np.array([epoch["valid"] for epoch in history], float), marker="o", markevery=[best])
    losses.set(xlabel="epoch", ylabel="training loss")
    scores.set(xlabel="epoch", ylabel="validation score")
    scores.legend(scores.lines, list(models))
    return Chart("Learning curves", "The dot marks the weights that were kept. Each method has its own loss.", figure)


def _classes(models: dict[str, Model]) -> Chart | None:
    tables = {
        name: {row["class"]: row for row in m.description["result"].get("by_class", [])} for name, m in models.items()
    }
    largest = sorted(next(iter(tables.values())).values(), key=lambda row: -row["nodes"])[:MAX_CLASSES]
    if not largest:
        return None
    figure, (axes,) = _panels(1, 3.4)
    places, width = np.arange(len(largest)), 0.8 / len(tables)
    for offset, table in enumerate(tables.values()):
        axes.bar(
            places + (offset + 0.5) * width - 0.4,
            [table.get(row["class"], {}).get("recall", 0) for row in largest],
            width,
        )
    names = [f"{''.join(filter(str.isprintable, str(row['class'])))[:20]} ({row['nodes']:,})" for row in largest]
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
    with matplotlib.rc_context(STYLE):
        charts = {"distances": _distances(store), "depth": _depths(store)}
        if models:
            charts |= {"learning": _curves(models), "classes": _classes(models)}
    return {name: chart for name, chart in charts.items() if chart}
