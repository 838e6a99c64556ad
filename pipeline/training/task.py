"""What is to be learnt from a store."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT
from ...storage.records import ClassName
from ...storage.store import FeatureStore
from ..models.metrics import Decider
from ..nodes.targets import TargetScale


class Task:
    """A model's classes are those that its training nodes have, so no test label shapes it.

    Where the labels are numbers there are no classes, `target` is their scale, and `priors` are their mean and median.

    With `keeps_rows`, the rows that one run reads into memory stay in `held` for the next, and a network that
    companions may share stays in `trained`. With `compares_methods`, every network stays there.
    """

    def __init__(self, store: FeatureStore, keeps_rows: bool = False, compares_methods: bool = False) -> None:
        self.store = store
        self.keeps_rows = keeps_rows
        self.compares_methods = compares_methods
        self.held: dict[Hashable, dict] = {}
        self.trained: dict[Hashable, Any] = {}
        self.multilabel = store.labels.multilabel
        self.train = store.labelled_rows("train")
        self.valid = store.labelled_rows("valid")
        if not len(self.train):
            raise InputError(
                f"{store.root} has no labelled training node. Preprocess with labels, or see `infomlp add labels`."
            )

        self.target: TargetScale | None = None
        self.counts = np.zeros(0, np.int64)
        self.classes: list[ClassName] = []
        self.priors = self._find_scale() if store.labels.is_numeric else self._find_classes()
        self.outputs = 1 if self.target else len(self.classes)
        self.decider = Decider(self.multilabel, self._positive_class())
        self.published_metric: str | None = store.label_details["metric"]
        # bf16 keeps under three digits, which is too few for a column that was not centred.
        self.may_have_offsets = store.manifest.config["scale"] in ("none", "l2")

    def _find_classes(self) -> np.ndarray:
        """Returns the priors."""
        counts = self.store.labels.counts(self.train)
        self.counts = counts[counts > 0]
        self.classes = [name for name, count in zip(self.store.classes, counts) if count]
        if len(self.classes) < (1 if self.multilabel else 2):
            raise InputError(
                f"The training nodes of {self.store.root} have only the classes {self.classes}. Label at least two."
            )
        return self.counts / len(self.train)

    def _find_scale(self) -> np.ndarray:
        """Returns the priors."""
        values = self.store.labels.dense(self.train)
        if not np.ptp(values):
            raise InputError(
                f"Every training node of {self.store.root} has the label {values[0]:g}. Label some that differ."
            )
        self.target = TargetScale.fit(values)
        return np.array([values.mean(), np.median(values)])

    def _positive_class(self) -> int | None:
        """Of two classes, the rarer."""
        if self.multilabel or len(self.classes) != 2:
            return None
        return 1 if self.counts[1] <= self.counts[0] else 0

    @property
    def is_one_class_each(self) -> bool:
        return not (self.multilabel or self.target)

    @property
    def teachable_nodes(self) -> int:
        """How many are neither validation nor test nodes, and so may be given a soft label."""
        return int(np.count_nonzero(self.store.split_codes <= NO_SPLIT))

    @property
    def visible_nodes(self) -> int:
        return len(self.store.rows("visible"))

    @property
    def sees_scored_nodes(self) -> bool:
        return self.teachable_nodes < self.visible_nodes

    @property
    def has_unit_rows(self) -> bool:
        """Whether some block's rows were scaled to unit length, so that `--renormalise` can act."""
        return any(block["scale"] == "l2" for block in self.store.manifest.transforms)

    @property
    def idle_options(self) -> set[str]:
        """The options that can have no effect on these labels and features, whatever the method."""
        idle = set() if self.has_unit_rows else {"renormalise"}
        if not self.is_one_class_each:
            idle.add("temperature")
        if self.target:
            idle |= {"label_smoothing", "class_weights"}
        return idle

    @property
    def diffusion_gain(self) -> float:
        """What diffusion adds to the probe's score. It is negative where edges join unlike nodes."""
        probe = self.store.manifest.sweep["probe"]
        raw = probe[0]
        diffused = probe[self.store.manifest.k]
        return math.inf if raw is None or diffused is None else diffused - raw

    @property
    def probe_error(self) -> float:
        """The standard error of the probe's score, at the chosen depth."""
        return self.store.manifest.sweep["probe_error"][self.store.manifest.k] or 0

    def forget_all_but(self, sets: list[str]) -> None:
        for cache in self.held.values():
            for key in [key for key in cache if key[0] not in sets]:
                del cache[key]

    def fits_thresholds(self, metric: str) -> bool:
        """A benchmark's published accuracy or F1 is taken at 0.5."""
        return metric != self.published_metric or metric == "roc-auc"
