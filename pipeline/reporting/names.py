"""Showing scores, and the names of classes, columns and models, which come from the user."""

from ..models.number_metrics import ERRORS, OF_NUMBERS

IN_A_CHART = 22
IN_A_SENTENCE = 60


def short_name(name: object, most: int = IN_A_SENTENCE) -> str:
    """The middle goes, since long names often share their start. A control character would make an SVG invalid."""
    text = "".join(filter(str.isprintable, str(name)))
    if len(text) <= most:
        return text
    start = (most - 1) // 2
    end = most - 1 - start
    return f"{text[:start]}…{text[-end:]}"


def show_score(score: float | None, metric: str) -> str:
    """A share as a percentage, and an error in the target's units, which can be of any size."""
    if score is None:
        return "-"
    if metric not in OF_NUMBERS:
        return f"{score:.1%}"
    if metric not in ERRORS:
        return f"{score:.3f}"
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"


def show_gap(gap: float, metric: str) -> str:
    """The size of a difference between two scores."""
    return show_score(abs(gap), "mae") if metric in OF_NUMBERS else f"{100 * abs(gap):.2f} points"
