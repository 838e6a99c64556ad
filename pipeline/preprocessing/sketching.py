"""A sketch of the features: all their columns, with random signs, added up into a few.

Dot products between rows stay the same on average, and diffusing is linear, so a sweep of the sketch estimates every
depth's scores at a fraction of the cost.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...storage.location import Location
from ..diffusion.kernels import new_panel
from ..runtime.resume import Ledger
from .column_panels import VALUE_BYTES
from .passes import Diffuser, Features
from .planning import plan_on
from .tasks import Columns

FOLDER = "sketch"
SKETCH_WIDTH = 64  # which the width of every panel divides
SEED_STREAM = 5  # keeps these draws apart from the others that take the same seed


@dataclass(frozen=True)
class Sketch:
    """Column j of `columns`, times `factors[j]`, goes into column j % width. They load `panel_width` at a time."""

    work: Location
    columns: Columns
    panel_width: int
    factors: np.ndarray
    width: int = SKETCH_WIDTH

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        panel[:] = 0
        loaded = new_panel(len(panel), self.panel_width)
        step = min(panel.shape[1], self.panel_width)
        for into in range(0, panel.shape[1], step):
            for column in range(first + into, self.columns.width, self.width):
                within = column % self.panel_width
                self.columns.load(column - within, loaded, place_of)
                factors = self.factors[column : column + step]
                values = loaded[:, within : within + len(factors)]
                values *= factors
                panel[:, into : into + len(factors)] += values


@dataclass(frozen=True)
class SketchedFeatures:
    work: Location
    features: Features
    panel_width: int
    factors: np.ndarray

    def stage(self) -> Sketch:
        return Sketch(self.work, self.features.stage(), self.panel_width, self.factors)


def sketching(diffuser: Diffuser, weights: np.ndarray | None, seed: int) -> Diffuser:
    """A diffuser of the sketch, which shares this one's operator if it can. `weights` are those of the columns."""
    plan = diffuser.plan
    factors = np.random.default_rng([seed, SEED_STREAM]).choice(np.array([-1, 1], np.float32), plan.size.features)
    if weights is not None:
        factors *= weights
    runner = diffuser.ledger.runner
    ledger = Ledger(runner, diffuser.ledger.work / FOLDER, diffuser.ledger.store)
    loading = VALUE_BYTES * plan.size.nodes * plan.width * plan.panel_slots(diffuser.edges.count)
    passes = plan.size.passes * plan.size.features // SKETCH_WIDTH  # the order of the nodes serves the whole job
    size = replace(plan.size, features=SKETCH_WIDTH, held=plan.size.held + loading, passes=passes)
    features = SketchedFeatures(ledger.work, diffuser.features, plan.width, factors)
    return replace(diffuser, ledger=ledger, plan=plan_on(runner, size, diffuser.gpu, ledger), features=features)
