"""The figure about a model that predicts a number."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, FixedLocator

from ..models.metrics import Outcome
from ..nodes.targets import TargetScale
from .breakdowns import by_prediction
from .candidates import Sample
from .charts import COLOURS, GREY, Chart, panels
from .names import short_name

MOST_DOTS = 2000  # more would only thicken the cloud, and the file
MOST_DECADES = 20


def _finish(axes: Axes, title: str, target: TargetScale) -> None:
    """Both axes get one scale and one range, so that the diagonal is where predictions are right."""
    if target.is_logarithmic:
        linear_below = 10 ** np.floor(np.log10(target.unit))
        axes.set_xscale("symlog", linthresh=linear_below)
        axes.set_yscale("symlog", linthresh=linear_below)
        powers = linear_below * 10.0 ** np.arange(MOST_DECADES)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(FixedLocator([*-powers[::-1], 0, *powers]))
            axis.set_major_formatter(EngFormatter(sep=""))
    axes.autoscale_view()
    ends = [*axes.get_xlim(), *axes.get_ylim()]
    span = (min(ends), max(ends))
    axes.plot(span, span, color=GREY, linestyle=":", zorder=0)
    axes.set(title=title, xlabel="predicted", ylabel="true", xlim=span, ylim=span)


def estimates(name: str, outcome: Outcome, target: TargetScale, sample: Sample) -> Chart:
    figure, (dots, groups) = panels(2, 3.8)
    dots.scatter(outcome.scores[:MOST_DOTS], outcome.truth[:MOST_DOTS], s=8, alpha=0.4, linewidths=0)
    _finish(dots, "Each node", target)
    found = by_prediction(outcome)
    groups.vlines(found.predicted, found.low, found.high, color=COLOURS[4], linewidth=3)
    groups.plot(found.predicted, found.mean, "o", color=COLOURS[0])
    _finish(groups, "Nodes in groups, by their prediction", target)
    caption = (
        f"On {sample}. Below the dotted line, a prediction is too high. "
        "On the right, a dot is a group's mean, and its bar holds 80% of the true values."
    )
    if len(outcome.truth) > MOST_DOTS:
        caption += f" On the left are {MOST_DOTS:,} of the nodes."
    return Chart(f"What {short_name(name)} predicts, against the truth", caption, figure)
