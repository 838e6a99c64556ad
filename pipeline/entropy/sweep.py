"""Each depth's entropy and probe score from the tasks' sums, and the choice of K."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ...storage.manifest import Json
from ..options import Preprocessing
from ..runtime.resume import read_array
from .estimators import ESTIMATORS, learned_distances, squared_distances
from .sums import Sample

DEFAULT_K = 2
HISTOGRAM_BINS = 100
TIE = 1e-6


def score_depth(
    work: Location, groups: Sequence[Json], sample: Sample, depth: int, options: Preprocessing
) -> dict[str, Any]:
    """Add the groups' sums for one depth, in a fixed order, and estimate from them."""
    sums, rows = np.zeros(sum(sample.sizes)), []
    for group in groups:
        with (work / group["name"]).open() as file:
            sums += read_array(file, depth * sums.nbytes, len(sums), np.float64)
            if sample.keep_rows:
                rows.append(read_array(file, group["rows"][depth], (len(sample.nodes), group["columns"]), np.float32))
    dots, squares, probe_dots, class_squares = np.split(sums, np.cumsum(sample.sizes[:-1]))
    result: dict[str, Any] = {"losses": None, "probe": (None, None), "histogram": None}
    if probe := sample.probe:
        result["probe"] = probe.score(probe_dots, class_squares, squares[np.searchsorted(sample.nodes, probe.scored)])
    if len(dots) and np.isfinite(sums).all():
        if sample.keep_rows:
            left, right = np.hstack(rows)[sample.ends]
            distances = learned_distances(left, right, options.seed)
        else:
            distances = squared_distances(dots, *squares[sample.ends]).reshape(2, -1)
        result["losses"] = ESTIMATORS[options.estimator](distances).ravel()
        span = (0.0, max(float(distances.max()), 1e-9))
        result["histogram"] = (span[1], *(np.histogram(row, HISTOGRAM_BINS, span)[0] for row in distances))
    return result


def _error(values: np.ndarray) -> float:
    return float(values.std() / np.sqrt(len(values)))


def _by_entropy(losses: Sequence[np.ndarray], notes: list[str]) -> int:
    entropy = np.array([values.mean() for values in losses])
    best = 1 + int(np.argmax(entropy[1:] <= entropy[1:].min() + TIE))
    if others := [depth for depth in range(1, len(losses)) if depth != best]:
        second = min(others, key=lambda depth: entropy[depth])
        if entropy[second] - entropy[best] <= _error(losses[second] - losses[best]):
            notes.append(f"The entropy at K = {second} is within the paired error of the lowest, at K = {best}.")
    return best


def choose_depth(depths: Sequence[dict[str, Any]], options: Preprocessing) -> Json:
    """The table for the manifest, with the chosen `k`. Near-ties go to the smaller K."""
    losses, (probe, probe_error) = [depth["losses"] for depth in depths], zip(*(depth["probe"] for depth in depths))
    measured, notes = all(values is not None for values in losses), list[str]()
    if not measured:
        notes.append(
            "The entropy is not estimated: it needs at least 50 edges and 50 non-edges among the visible nodes."
        )
    if options.k is not None:
        chosen, rule = options.k, "given"
    elif not measured:
        chosen, rule = min(DEFAULT_K, options.max_k), "default"
    elif options.select == "validation" and probe[0] is not None:
        chosen, rule = 1 + int(np.argmax(probe[1:])), "validation"
    else:
        chosen, rule = _by_entropy(losses, notes), "entropy"
    if rule in ("validation", "entropy") and chosen == options.max_k:
        notes.append(f"K = {chosen} is the largest tried. A higher --max-k may do better.")
    return {
        "k": chosen,
        "chosen_by": rule,
        "entropy": [round(float(values.mean()), 9) if measured else None for values in losses],
        "entropy_error": [round(_error(values), 9) if measured else None for values in losses],
        "probe": list(probe),
        "probe_error": list(probe_error),
        "pairs": len(losses[0]) // 2 if measured else 0,
        "notes": notes,
    }


def histogram_table(depths: Sequence[dict[str, Any]]) -> pa.Table:
    """For each K, the counts of edges and non-edges in equal bins from 0 to `largest`."""
    counts = pa.list_(pa.int32())
    schema = pa.schema({"k": pa.int32(), "largest": pa.float32(), "edges": counts, "non_edges": counts})
    rows = [(k, *depth["histogram"]) for k, depth in enumerate(depths) if depth["histogram"]]
    return pa.Table.from_pylist([dict(zip(schema.names, row)) for row in rows], schema)
