"""Cutting diffusion into enough tasks for a cluster: by columns, which exchange nothing, and then by rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..graph.operator import ROW_COST
from ..runtime.runner import panels_at_once

LEAST_GROUPS = 12  # tasks in a pass, if there are as many panels: the units of resuming, each with its own sums
# On a large graph a task's sums take a third of a second to set up and save, so fewer tasks do more each.
LARGE_SAMPLE_ENTRIES = 200_000
LEAST_GROUP_SECONDS = 5
LEAST_BAND_WORK = 50_000  # entries: with fewer, a band's hop is over before its task has started

# A rough model of a pass, which only has to rank the ways of cutting it.
# One core's seconds for one entry, by panel width. A row of under 16 columns fills only a part of a cache line.
ENTRY_SECONDS = {64: 12e-9, 32: 6.2e-9, 16: 3.3e-9, 8: 2.4e-9, 4: 2e-9}
EXCHANGE_BYTES_A_SECOND = 1e9  # through shared storage
# Since the model is rough, a cut that leaves machines idle has to be clearly quicker: by this factor and these seconds.
CLEARLY_QUICKER = (1.1, 1.0)


@dataclass(frozen=True)
class Cut:
    """Panels of `width` columns, dealt to `groups` tasks. With several `bands` of rows, each group is one panel."""

    width: int
    groups: int
    bands: int = 1

    def busy(self, machines: int) -> int:
        return min(machines, self.groups * self.bands)


@dataclass(frozen=True, kw_only=True)
class Workload:
    """One pass, and the equal machines that share it."""

    nodes: int
    entries: int
    features: int
    hops: int
    machines: int
    cores: int

    @property
    def _work(self) -> int:
        return self.entries + ROW_COST * self.nodes

    def _panels(self, width: int) -> int:
        return math.ceil(self.features / width)

    def by_columns(self, width: int) -> Cut:
        """As many groups as make whole rounds on the machines."""
        rounds = math.ceil(LEAST_GROUPS / self.machines)
        if self.entries >= LARGE_SAMPLE_ENTRIES:
            at_once = panels_at_once(self.cores)
            seconds = self.hops * self._work * ENTRY_SECONDS[width] * self._panels(width) / self.machines
            rounds = min(rounds, at_once * max(1, int(seconds / LEAST_GROUP_SECONDS / at_once)))
        return Cut(width, min(self._panels(width), rounds * self.machines))

    def with_bands(self, cut: Cut) -> list[Cut]:
        """The cut, and the same with its rows shared among the machines that it leaves idle."""
        bands = min(self.machines // cut.groups, self._work // LEAST_BAND_WORK)
        if bands < 2 or cut.groups < self._panels(cut.width):
            return [cut]
        return [cut, Cut(cut.width, cut.groups, bands)]

    def seconds(self, cut: Cut) -> float:
        hop = self._work * ENTRY_SECONDS[cut.width] / (self.cores * cut.bands)
        if cut.bands > 1:  # a task reads the whole panel and its own totals, and writes its own rows of both
            hop += 4 * self.nodes * cut.width * (1 + 3 / cut.bands) / EXCHANGE_BYTES_A_SECOND
        return self.hops * hop * math.ceil(self._panels(cut.width) / self.machines)

    def best(self, cuts: Sequence[Cut]) -> Cut:
        """The quickest of the cuts that keep the most machines at work, unless another is clearly quicker."""
        factor, seconds = CLEARLY_QUICKER
        longest = factor * min(map(self.seconds, cuts)) + seconds
        quick = [cut for cut in cuts if self.seconds(cut) <= longest]
        return min(quick, key=lambda cut: (-cut.busy(self.machines), cut.bands > 1, self.seconds(cut)))
