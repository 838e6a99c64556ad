"""What the report's figures share: their style, their panels and how they are saved."""

import io
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib
import matplotlib.rcsetup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..models.number_metrics import OF_NUMBERS
from .names import IN_A_CHART, short_name

# The Okabe-Ito palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#666666")
GREY = "#777777"


def style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "text.parse_math": False,  # a class named "$x$" is text
            "svg.fonttype": "none",
            "svg.hashsalt": "infomlp",  # the same figure gives the same bytes
            "font.size": 10,
            "axes.titlesize": 10,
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
        with style(), warnings.catch_warnings(action="ignore", category=UserWarning):
            self.figure.savefig(buffer, format=kind, dpi=150, metadata={"Date": None} if kind == "svg" else None)
        return buffer.getvalue()


def panels(count: int, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    figure = Figure((10, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def stacked(heights: Sequence[float]) -> tuple[Figure, list[Axes]]:
    """Panels above each other, on one scale. The heights are in inches."""
    figure = Figure((10, sum(heights) + 0.35 * len(heights) + 0.5), layout="constrained")
    return figure, list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])


def slant_if_crowded(names: Sequence[str]) -> dict[str, Any]:
    """For the labels of an axis."""
    is_crowded = len(names) * max(map(len, names)) > 80  # the characters that fit across
    return {"rotation": 30, "horizontalalignment": "right"} if is_crowded else {}


def as_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1))


def as_scores(axis: Axis, metric: str) -> None:
    if metric not in OF_NUMBERS:
        as_percent(axis)


def legend_beside(figure: Figure, marks: Sequence[Artist], names: Sequence[str]) -> None:
    figure.legend(list(marks), [short_name(name, IN_A_CHART) for name in names], loc="outside right upper")
