"""The report as one HTML page, with its figures inside it."""

import base64
from collections.abc import Mapping, Sequence

import jinja2

from ...storage.store import FeatureStore
from ..results import ModelComparison
from . import detail_charts, model_charts, number_charts, store_charts
from .candidates import Candidate, Leaders, Sample
from .charts import Chart, style
from .names import short_name, show_gap, show_score
from .verdict import Verdict, recommended


def _about_models(store: FeatureStore, ranked: Sequence[Candidate], sample: Sample) -> dict[str, Chart | None]:
    leaders = Leaders.of(ranked)
    chosen = recommended(leaders)
    if chosen.answers is None:
        return {"learning": model_charts.learning(ranked)}
    charts = {
        "edges": model_charts.by_edges(ranked, store, sample),
        "contributions": detail_charts.contribution(chosen, leaders, store),
    }
    if chosen.model and chosen.model.target:
        charts["predictions"] = number_charts.estimates(
            chosen.name, chosen.answers.outcome, chosen.model.target, sample
        )
    else:
        charts["calibration"] = model_charts.calibration(ranked, sample)
        charts["confusions"] = detail_charts.confusion(chosen.name, chosen.answers, sample)
        charts["precision"] = detail_charts.precision_recall(chosen.name, chosen.answers, sample)
        charts["classes"] = model_charts.recall_by_class(ranked, sample)
    return charts | {"learning": model_charts.learning(ranked)}


def draw(store: FeatureStore, ranked: Sequence[Candidate], sample: Sample) -> dict[str, Chart]:
    """By name, in the page's order: what decides whether to ship comes first."""
    with style():
        charts = _about_models(store, ranked, sample) if ranked else {}
        charts |= {"distances": store_charts.distances(store), "depth": store_charts.depths(store)}
    return {name: chart for name, chart in charts.items() if chart}


def _percent(score: float | None) -> str:
    return "-" if score is None else f"{score:.1%}"


def _svg_in_base64(chart: Chart) -> str:
    return base64.b64encode(chart.render("svg")).decode()


def render_page(
    store: FeatureStore,
    ranked: Sequence[Candidate],
    sample: Sample,
    charts: Mapping[str, Chart],
    verdict: Verdict,
    comparison: ModelComparison | None,
) -> str:
    """Fill in `page.html`. Every value is escaped, since the names of sources and models come from the user."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(
        percent=_percent,
        score=show_score,
        thousands="{:,}".format,
        svg_in_base64=_svg_in_base64,
        short_name=short_name,
        gap=show_gap,
    )
    chosen = recommended(Leaders.of(ranked)) if ranked else None
    return environment.get_template("page.html").render(
        store=store, ranked=ranked, chosen=chosen, sample=sample, charts=charts, verdict=verdict, comparison=comparison
    )
