"""The report as one HTML page, with its figures inside it."""

import base64
from collections.abc import Iterable, Mapping

import jinja2

from ...storage.store import FeatureStore
from ..models.model import Model
from .charts import Chart
from .verdict import ModelScores


def _percent(score: float | None) -> str:
    return "-" if score is None else f"{score:.1%}"


def _svg_in_base64(chart: Chart) -> str:
    return base64.b64encode(chart.render("svg")).decode()


def render_page(store: FeatureStore, models: Mapping[str, Model], charts: Iterable[Chart], verdict: str) -> str:
    """Fill in `page.html`. Every value is escaped, since the names of sources and models come from the user."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(percent=_percent, thousands="{:,}".format, svg_in_base64=_svg_in_base64)
    scores = {name: ModelScores.of(model) for name, model in models.items()}
    return environment.get_template("page.html").render(store=store, scores=scores, charts=charts, verdict=verdict)
