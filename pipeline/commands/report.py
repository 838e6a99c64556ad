"""`report`: one self-contained HTML page about a store and its models."""

import base64
import html
from collections.abc import Sequence

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ...storage.store import FeatureStore
from ..models.model import Model, load_model
from .outputs import new_file

# At K = 0. ln 2, about 0.693, means that features say nothing about edges.
WELL_EXPLAINED = 0.35
PARTLY_EXPLAINED = 0.60
CLOSE = 0.02
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2430; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0; overflow-wrap: anywhere } h2 { margin: 2rem 0 0; font-size: 1.2rem } img { max-width: 100% }
.note { color: #566072; margin: .2rem 0 .6rem }
.verdict { background: #eef4fb; border-left: 4px solid #0072b2; padding: .8rem 1rem }
table { border-collapse: collapse } th, td { padding: .25rem .9rem; border-bottom: 1px solid #d8dde6; text-align: left }
"""


def _best(results: Sequence[Json]) -> Json | None:
    """Chosen on validation, among those with a test score."""
    return max((r for r in results if r["test"] is not None), key=lambda r: r["valid"] or 0, default=None)


def verdict(entropy: float | None, models: Sequence[Model], setting: str) -> str:
    """Only H at K = 0 says whether features explain the graph: beyond it, each sampled edge was diffused over."""
    if entropy is None:
        sentences = ["The graph has too few edges to tell whether the features explain it."]
    else:
        extent = "well" if entropy < WELL_EXPLAINED else "in part" if entropy < PARTLY_EXPLAINED else "hardly at all"
        sentences = [
            f"The features explain the edges {extent}: the entropy at K = 0 is {entropy:.2f} nats, of at most 0.69."
        ]
    results = [{**model.description["result"], "free": model.sets == ["x"]} for model in models]
    results = [result for result in results if result["metric"] == results[0]["metric"]]
    free, diffused = (_best([r for r in results if r["free"] == kind]) for kind in (True, False))
    if free and free["test"] <= (free["baseline"] or 0):
        sentences.append(f"No graph-free model beats the baseline of {free['baseline']:.1%}, so none of these will do.")
    elif free and diffused:
        scores = (
            f"{free['method']} scores {free['test']:.1%} with no graph, "
            f"and {diffused['method']} {diffused['test']:.1%} on diffused features"
        )
        if diffused["test"] - free["test"] <= CLOSE:
            sentences.append(f"A graph-free model will do: {scores}.")
        else:
            sentences.append(f"A graph-free model falls short: {scores}. Use it only for nodes that have no edges.")
    else:
        likely = "is likely to do" if entropy is not None and entropy < PARTLY_EXPLAINED else "may fall short"
        measured = (
            f"{free['method']} scores {free['test']:.1%} against a baseline of {free['baseline']:.1%}. " if free else ""
        )
        sentences.append(f"{measured}A graph-free model {likely}; to measure that, add infomlp, sgc and sign models.")
    if setting == "transductive" and free:
        sentences.append(
            "These scores are transductive. New nodes will score lower: --setting inductive measures that."
        )
    return " ".join(sentences)


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _score_table(models: dict[str, Model]) -> str:
    rows = [("Model", "Method", "Needs the graph", "Metric", "Validation", "Test", "Baseline")]
    for name, model in models.items():
        result = model.description["result"]
        scores = [_percent(result[key]) for key in ("valid", "test", "baseline")]
        rows.append(
            (
                name,
                model.method,
                "no" if model.sets == ["x"] else "yes",
                result["metric"],
                scores[0],
                scores[1],
                scores[2],
            )
        )
    cells = (
        "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        for tag, row in zip(["th"] + ["td"] * len(models), rows)
    )
    return f"<h2>Scores</h2><table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>" if models else ""


def _labels_of(model: Model, store: FeatureStore) -> str | None:
    """What tells one set of labels and splits from another. A model of format 1 has only its name."""
    name = model.description["options"]["label_set"]
    current = store.view(name).identity() if name is None or name in store.manifest.tables else name
    return model.description.get("labels", current)


def report(
    store: PathLike,
    out: PathLike,
    models: Sequence[PathLike] = (),
    *,
    figures: str | None = None,
    overwrite: bool = False,
) -> Json:
    """Write the page at `out`. With `figures` ("png" or "svg"), each figure is also saved beside it."""
    from ..reporting import charts

    if figures not in (None, "png", "svg"):
        raise InputError(f"--figures is png or svg, not {figures!r}.")
    opened, file = FeatureStore(store), new_file(out, overwrite, ".html", inputs=models)
    names = [Location.of(path).name for path in models]
    loaded = {name if names.count(name) == 1 else str(path): load_model(path) for name, path in zip(names, models)}
    manifest = opened.manifest
    for name, model in loaded.items():
        if model.description["store"] != manifest.fingerprint:
            raise InputError(f"{name} was trained on another store than {opened.root}. Report on its own store.")
    scored_on = {name: _labels_of(model, opened) for name, model in loaded.items()}
    if len(set(scored_on.values())) > 1:
        raise InputError(
            f"{' and '.join(loaded)} were not all trained with the same label set, so their test nodes differ. "
            "Report on them apart."
        )
    drawn = charts.draw(opened, loaded)
    exports = {
        name: new_file(f"{file.uri[:-5]}-{name}.{figures}", overwrite, inputs=models) for name in drawn if figures
    }
    judgement = verdict(manifest.sweep["entropy"][0], list(loaded.values()), opened.setting)
    facts = (
        f"{manifest.nodes:,} nodes, {manifest.edges:,} edges, {manifest.features:,} features, "
        f"{opened.num_classes} classes; {opened.setting}; K = {manifest.k}"
    )
    body = [
        f"<h1>{html.escape(manifest.source)}</h1><p class=note>{facts}</p><p "
        f"class=verdict>{html.escape(judgement)}</p>",
        _score_table(loaded),
    ]
    for name, chart in drawn.items():
        image = base64.b64encode(chart.render("svg")).decode()
        body.append(
            f"<h2>{chart.title}</h2><p class=note>{chart.caption}</p><img alt='{chart.title}' "
            f"src='data:image/svg+xml;base64,{image}'>"
        )
        if figures:
            exports[name].write(chart.render(figures))
    head = (
        "<meta charset=utf-8><meta name=viewport content='width=device-width'><title>infomlp: "
        f"{html.escape(manifest.source)}</title>"
    )
    file.write(
        f"<!doctype html><html lang=en>{head}<style>{STYLE}</style>{''.join(body)}</html>".encode(), durable=True
    )
    return {"out": str(file), "figures": [str(export) for export in exports.values()], "verdict": judgement}
