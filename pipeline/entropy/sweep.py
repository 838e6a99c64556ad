"""Each depth's entropy and probe score from the tasks' sums, and the choice of K."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ...storage.records import ChosenBy, Sweep
from ..options import Preprocessing
from ..runtime.scratch import read_array
from .estimators import ESTIMATORS, learned_distances, squared_distances
from .pairs import MIN_PAIRS
from .sums import Sample, SavedSums

DEFAULT_K = 2  # where nothing can be measured: the usual depth of a GCN
USUAL_REACH = 60  # a sparse graph needs more hops: the usual depth is this over the mean degree
USUAL_PULL = 10
AS_WELL = 0.5  # standard errors of the probe, within which two depths score alike
NEAR = 1.34  # depths within this factor average much the same hops
HISTOGRAM_BINS = 100  # for the report's charts alone
TIE = 1e-6  # entropies this close differ by rounding
DECIMALS = 9  # of a saved entropy, which hides the last bits of a float64 sum


@dataclass(frozen=True)
class Histogram:
    """The counts of distances in equal bins from 0 to `largest`."""

    largest: float
    edges: np.ndarray
    non_edges: np.ndarray


@dataclass
class DepthScore:
    """What was measured at one depth, and None for what could not be."""

    losses: np.ndarray | None = None  # each sampled pair's share of the entropy
    histogram: Histogram | None = None
    probe: float | None = None
    probe_error: float | None = None


def score_depth(
    work: Location, groups: Sequence[SavedSums], sample: Sample, depth: int, options: Preprocessing
) -> DepthScore:
    """Estimate the entropy and score the probe at one depth."""
    sums, kept_rows = _add_groups(work, groups, sample, depth)
    dots, squares, probe_dots, class_squares = np.split(sums, np.cumsum(sample.sizes[:-1]))
    score = DepthScore()
    if sample.probe:
        own_squares = squares[np.searchsorted(sample.nodes, sample.probe.scored)]
        score.probe, score.probe_error = sample.probe.score(probe_dots, class_squares, own_squares)
    if len(dots) == 0 or not np.isfinite(sums).all():
        return score
    if sample.keep_rows:
        left, right = np.hstack(kept_rows)[sample.ends]
        distances = learned_distances(left, right, options.seed)
    else:
        distances = squared_distances(dots, *squares[sample.ends]).reshape(2, -1)
    score.losses = ESTIMATORS[options.estimator](distances).ravel()
    score.histogram = _histogram(distances)
    return score


def _add_groups(
    work: Location, groups: Sequence[SavedSums], sample: Sample, depth: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """One depth's sums over all the columns, added in a fixed order, and each group's columns of any kept rows."""
    sums = np.zeros(sum(sample.sizes))
    kept_rows = []
    for group in groups:
        with (work / group["name"]).open() as file:
            sums += read_array(file, depth * sums.nbytes, len(sums), np.float64)
            if sample.keep_rows:
                shape = (len(sample.nodes), group["columns"])
                kept_rows.append(read_array(file, group["rows"][depth], shape, np.float32))
    return sums, kept_rows


def _histogram(distances: np.ndarray) -> Histogram:
    largest = max(float(distances.max()), 1e-9)  # the range may not be empty
    edges, non_edges = (np.histogram(row, HISTOGRAM_BINS, (0.0, largest))[0] for row in distances)
    return Histogram(largest, edges, non_edges)


def _standard_error(values: np.ndarray) -> float:
    return float(values.std() / np.sqrt(len(values)))


def _lowest_entropy(losses: Sequence[np.ndarray]) -> tuple[int, list[str]]:
    """The depth from 1 up with the lowest entropy, and a note if the runner-up cannot be told from it."""
    entropy = np.array([values.mean() for values in losses])
    depths = range(1, len(losses))
    best = 1 + int(np.argmax(entropy[1:] <= entropy[1:].min() + TIE))
    others = [depth for depth in depths if depth != best]
    if others:
        second = min(others, key=lambda depth: entropy[depth])
        if entropy[second] - entropy[best] <= _standard_error(losses[second] - losses[best]):
            return best, [f"The entropy at K = {second} is within the paired error of the lowest, at K = {best}."]
    return best, []


def _best_probed(scores: Sequence[DepthScore], degree: float, saved: Sequence[int]) -> tuple[int, list[str]]:
    """The depth from 1 up with the best probe score. The less sure the scores, the nearer it stays to the usual one.

    One of the `saved` depths takes its place if it is near and scores as well, and a note then says so.
    """
    depths = np.arange(1, len(scores))
    usual = np.clip(USUAL_REACH / degree, DEFAULT_K, max(depths[-1], DEFAULT_K))
    probes, errors = np.array([(score.probe, score.probe_error) for score in scores[1:]]).T
    merits = probes - USUAL_PULL * np.mean(errors**2) * np.log(depths / usual) ** 2
    best = int(depths[np.argmax(merits)])
    for depth in saved:
        is_near = max(depth, best) <= NEAR * min(depth, best)
        if depth != best and is_near and merits[depth - 1] >= merits[best - 1] - AS_WELL * errors[best - 1]:
            return depth, [f"K = {best} scores within half a standard error of K = {depth}, which is quicker to store."]
    return best, []


def depth_to_confirm(sketched: Sequence[DepthScore]) -> int:
    """How deep the exact sweep has to go: no deeper depth scores clearly better on a sketch."""
    probes, errors = np.array([(score.probe, score.probe_error) for score in sketched[DEFAULT_K:]], float).T
    return DEFAULT_K + int(np.argmax(probes >= probes.max() - AS_WELL * errors))


def estimates(last: DepthScore, sketched: Sequence[DepthScore]) -> list[DepthScore]:
    """The scores after the `last` exact one. They change as a sketch's do, which start at that depth."""
    anchor, *later = sketched
    found = [DepthScore(probe_error=last.probe_error) for _ in later]
    for estimate, score in zip(found, later):
        if last.losses is not None and anchor.losses is not None and score.losses is not None:
            estimate.losses = score.losses + max(last.losses.mean() - anchor.losses.mean(), -score.losses.mean())
        if last.probe is not None and anchor.probe is not None and score.probe is not None:
            estimate.probe = float(np.clip(score.probe + last.probe - anchor.probe, 0, 1))
    return found


def choose_depth(
    exact: Sequence[DepthScore],
    options: Preprocessing,
    degree: float,
    estimated: Sequence[DepthScore] = (),
    saved: Sequence[int] = (),
) -> tuple[int, Sweep]:
    """K, and the manifest's record of how it was chosen. `degree` is the visible nodes' mean.

    The `estimated` scores follow the exact ones, and are only recorded. X_aug is at hand for the `saved` depths.
    """
    scores = [*exact, *estimated]
    losses = [score.losses for score in scores if score.losses is not None]
    probes = [score.probe for score in scores if score.probe is not None]
    is_measured = len(losses) == len(scores)
    notes = []
    if not is_measured:
        notes.append(
            f"The entropy is not estimated: it needs at least {MIN_PAIRS} edges and {MIN_PAIRS} non-edges "
            "among the visible nodes."
        )

    rule: ChosenBy
    if options.k is not None:
        rule = "given"
        chosen = options.k
    elif not is_measured:
        rule = "default"
        chosen = min(DEFAULT_K, options.max_k)
    elif options.select == "validation" and probes:
        rule = "validation"
        chosen, doubts = _best_probed(exact, degree, saved)
        notes += doubts
    else:
        rule = "entropy"
        chosen, doubts = _lowest_entropy(losses)
        notes += doubts
    if rule in ("validation", "entropy") and chosen == options.max_k:
        notes.append(f"K = {chosen} is the largest tried. A higher --max-k may do better.")
    if estimated:
        notes.append(f"The scores beyond K = {len(exact) - 1} are estimated from a sketch of the features.")

    sweep: Sweep = {
        "chosen_by": rule,
        "entropy": [None] * len(scores),
        "entropy_error": [None] * len(scores),
        "probe": [score.probe for score in scores],
        "probe_error": [score.probe_error for score in scores],
        "pairs": 0,
        "notes": notes,
    }
    if is_measured:
        sweep["entropy"] = [round(float(values.mean()), DECIMALS) for values in losses]
        sweep["entropy_error"] = [round(_standard_error(values), DECIMALS) for values in losses]
        sweep["pairs"] = len(losses[0]) // 2
    return chosen, sweep


def histogram_table(scores: Sequence[DepthScore]) -> pa.Table:
    """One row for each depth that has a histogram."""
    counts = pa.list_(pa.int32())
    schema = pa.schema({"k": pa.int32(), "largest": pa.float32(), "edges": counts, "non_edges": counts})
    rows = [{"k": k, **vars(score.histogram)} for k, score in enumerate(scores) if score.histogram]
    return pa.Table.from_pylist(rows, schema)
