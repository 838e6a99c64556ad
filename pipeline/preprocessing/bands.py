"""A pass that is split by rows too. Each hop is a stage, with a task for each band of each panel.

The tasks of a panel exchange their rows through scratch files, so any of them can run anywhere, or run again. Every row
is summed as in an unsplit pass, so the values are the same bit for bit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ..diffusion import kernels
from ..diffusion.engine import Step, hop_blocks
from ..entropy.sums import Sample, Sums
from ..graph.operator import RowBlock
from ..graph.preparing import SharedOperator
from ..runtime.resume import Ledger
from ..runtime.runner import Needs
from ..runtime.scratch import array_file, fetched, read_into
from .tasks import DiffusedGroup, Pass, fill_panel, group_result, save_panel

FOLDER = "bands"


@dataclass(frozen=True)
class BandedPanel:
    """The panel that starts at column `first`, in bands of places. Each matrix of it has a file for each band."""

    first: int
    bounds: list[int]

    def write(self, trip: Pass, matrix: str, band: int, values: np.ndarray) -> None:
        with array_file(trip.staged.work, f"{FOLDER}/{matrix}/{self.first}-{band}") as file:
            file.append(values)

    def read_band(self, trip: Pass, matrix: str, band: int, values: np.ndarray) -> None:
        with (trip.staged.work / f"{FOLDER}/{matrix}/{self.first}-{band}").open() as file:
            read_into(file, 0, values)

    def read(self, trip: Pass, matrix: str, bounds: Sequence[int]) -> np.ndarray:
        """A whole matrix, whose bands have these bounds."""
        values = kernels.new_panel(bounds[-1], trip.width)
        reads = [
            partial(self.read_band, trip, matrix, band, values[start:stop])
            for band, (start, stop) in enumerate(pairwise(bounds))
        ]
        list(fetched(trip.staged.work, reads))
        return values


def _sampled_places(sample: Sample | None, place_of: np.ndarray) -> np.ndarray:
    return np.unique(place_of[sample.rows_read]) if sample else np.empty(0, np.int32)


def _keep(trip: Pass, panel: BandedPanel, band: int, depth: int, sampled: np.ndarray, total: np.ndarray) -> None:
    """Leave what the last stage needs of a band's total at this depth."""
    if len(sampled):
        start, stop = np.searchsorted(sampled, panel.bounds[band : band + 2])
        panel.write(trip, f"sampled-{depth}", band, total[sampled[start:stop] - panel.bounds[band]])
    for output in trip.outputs_of(panel.first):
        if output.depth == depth and not output.is_hop:
            panel.write(trip, f"output-{output.name}", band, total)


def _pass_on(trip: Pass, panel: BandedPanel, band: int, depth: int, source: np.ndarray, total: np.ndarray) -> None:
    if depth < trip.diffusion.deepest:
        panel.write(trip, f"hop-{depth}/source", band, source)
        panel.write(trip, f"hop-{depth}/total", band, total)


def _before(blocks: Sequence[RowBlock]) -> np.ndarray:
    return np.concatenate([block.before for block in blocks])[:, None]


def start_band(
    trip: Pass, panel: BandedPanel, band: int, sampled: np.ndarray, place_of: np.ndarray, *blocks: RowBlock
) -> None:
    """Depth 0. Staged rows are in the input's order, so a band's lie all over the panel."""
    whole = kernels.new_panel(len(place_of), trip.width)
    fill_panel(trip, panel.first, place_of, whole)
    values = whole[blocks[0].first : blocks[-1].last]
    _keep(trip, panel, band, 0, sampled, values)
    _pass_on(trip, panel, band, 0, values * _before(blocks), values * np.float32(trip.diffusion.gains[0]))


def hop_band(trip: Pass, panel: BandedPanel, band: int, depth: int, sampled: np.ndarray, *blocks: RowBlock) -> None:
    source = panel.read(trip, f"hop-{depth - 1}/source", panel.bounds)
    target, total = (kernels.new_panel(blocks[-1].last - blocks[0].first, trip.width) for _ in range(2))
    panel.read_band(trip, f"hop-{depth - 1}/total", band, total)
    step = Step(trip.diffusion.gains[depth], kernels.every_row(len(total)))
    hop_blocks(blocks, source, target, total, step, trip.threads)
    _keep(trip, panel, band, depth, sampled, total)
    for output in trip.outputs_of(panel.first):
        if output.depth == depth and output.is_hop:
            panel.write(trip, f"output-{output.name}", band, target * (1 / _before(blocks)))
    _pass_on(trip, panel, band, depth, target, total)


def join_bands(
    trip: Pass, panel: BandedPanel, sample: Sample | None, sampled: np.ndarray, place_of: np.ndarray
) -> DiffusedGroup:
    """Save a panel's outputs in store order, and sum up the sample from the rows that its bands kept."""
    saved: dict[str, dict[str, str]] = {output.name: {} for output in trip.diffusion.outputs}
    for output in trip.outputs_of(panel.first):
        values = panel.read(trip, f"output-{output.name}", panel.bounds)
        saved[output.name] = save_panel(trip, output, panel.first, place_of, partial(values.take, axis=0))
    if sample is None:
        return group_result(trip, panel.first, saved, None)
    depths = len(trip.diffusion.gains)
    sums = Sums(sample, lambda rows: np.searchsorted(sampled, place_of[rows]).astype(np.int32), depths, trip.threads)
    bounds = np.searchsorted(sampled, panel.bounds).tolist()
    for depth in range(depths):
        sums.fold(depth, panel.read(trip, f"sampled-{depth}", bounds), trip.columns_of(panel.first))
    return group_result(trip, panel.first, saved, sums)


def diffuse_bands(
    ledger: Ledger,
    title: str,
    trip: Pass,
    operator: SharedOperator,
    firsts: Sequence[int],
    sample: Sample | None,
    needs: Needs,
) -> list[partial[DiffusedGroup]]:
    """Take the panels that start at `firsts` through every hop. Returns the call that finishes each."""
    runner = ledger.runner
    shared_trip = runner.share(trip)
    shared_sample = runner.share(sample)
    place_of = operator.place_of
    (sampled,) = runner.compute("Placing the sample", [partial(_sampled_places, shared_sample, place_of)], needs)
    bounds = [0, *(band.last for band in operator.bands)]
    panels = [BandedPanel(first, bounds) for first in firsts]
    tasks = [(panel, index, band.blocks) for panel in panels for index, band in enumerate(operator.bands)]

    calls = [partial(start_band, shared_trip, panel, band, sampled, place_of, *blocks) for panel, band, blocks in tasks]
    runner.map(f"{title}, loading", calls, needs)
    for depth in range(1, trip.diffusion.deepest + 1):
        calls = [partial(hop_band, shared_trip, panel, band, depth, sampled, *blocks) for panel, band, blocks in tasks]
        runner.map(f"{title}, hop {depth}", calls, needs)
        ledger.discard(f"{FOLDER}/hop-{depth - 1}")
    return [partial(join_bands, shared_trip, panel, shared_sample, sampled, place_of) for panel in panels]
