"""The figures about the store itself, which need no model."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...storage import shards
from ...storage.store import FeatureStore
from .charts import COLOURS, GREY, Chart, panels


def distances(store: FeatureStore) -> Chart | None:
    rows = shards.read_table(store.root, store.manifest.tables["entropy"].shards[0]).to_pylist()
    rows = [row for row in rows if row["k"] in (0, store.manifest.k)]
    if not rows:
        return None
    figure, all_axes = panels(len(rows))
    for axes, row in zip(all_axes, rows):
        edges = np.linspace(0, row["largest"], len(row["edges"]) + 1)
        for column, label in (("edges", "edges"), ("non_edges", "non-edges")):
            density = np.array(row[column]) / sum(row[column]) / edges[1]
            axes.stairs(density, edges, fill=True, alpha=0.6, label=label)
        entropy = store.manifest.sweep["entropy"][row["k"]]
        title = f"K = {row['k']}" + ("" if entropy is None else f", edge entropy {entropy:.3f}")
        axes.set(title=title, xlabel="distance", ylabel="density")
    all_axes[0].legend()
    return Chart(
        "Distances between nodes", "The less the two overlap, the more the features say about the edges.", figure
    )


def depths(store: FeatureStore) -> Chart | None:
    sweep = store.manifest.sweep
    measures = [
        ("edge entropy", sweep["entropy"], sweep["entropy_error"]),
        ("class separation", sweep["probe"], sweep["probe_error"]),
    ]
    series = [(label, values, errors) for label, values, errors in measures if values[0] is not None]
    if not series:
        return None
    figure, all_axes = panels(len(series))
    for axes, (label, values, errors), colour in zip(all_axes, series, COLOURS[::2]):
        heights = np.array(values, float)
        bars = np.array(errors, float)
        axes.errorbar(range(len(values)), heights, bars, marker="o", markersize=4, capsize=3, color=colour)
        axes.axvline(store.manifest.k, color=GREY, linestyle=":")
        axes.set(xlabel="K", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    caption = (
        "Class separation is the share of nodes that are nearest to their own class's mean. "
        "Bars are one standard error, and the dotted line is the stored K."
    )
    if store.view(None).task == "regression":
        caption += " Here the classes are the four quarters of the target."
    return Chart("Choosing K", caption, figure)
