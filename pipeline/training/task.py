"""What is to be learnt from a store."""

from collections.abc import Hashable

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT
from ...storage.store import FeatureStore
from ..models.metrics import Decider

# Where diffusion costs the probe this much, edges join unlike nodes.
HARMFUL_DROP = 0.1


class Task:
    """A model's classes are those that its training nodes have, so no test label shapes it.

    With `keeps_rows`, the rows that one run reads into memory stay in `held` for the next.
    """

    def __init__(self, store: FeatureStore, keeps_rows: bool = False) -> None:
        self.store = store
        self.keeps_rows = keeps_rows
        self.held: dict[Hashable, dict] = {}
        self.multilabel = store.labels.multilabel
        self.train = store.labelled_rows("train")
        self.valid = store.labelled_rows("valid")
        if not len(self.train):
            raise InputError(
                f"{store.root} has no labelled training node. Preprocess with labels, or see `infomlp add labels`."
            )

        counts = store.labels.counts(self.train)
        self.counts = counts[counts > 0]
        self.priors = self.counts / len(self.train)
        self.classes = [name for name, count in zip(store.classes, counts) if count]
        if len(self.classes) < (1 if self.multilabel else 2):
            raise InputError(
                f"The training nodes of {store.root} have only the classes {self.classes}. Label at least two."
            )
        self.decider = Decider(self.multilabel, self._positive_class())
        self.published_metric: str | None = store.label_details["metric"]
        # bf16 keeps under three digits, which is too few for a column that was not centred.
        self.may_have_offsets = store.manifest.config["scale"] in ("none", "l2")

    def _positive_class(self) -> int | None:
        """Of two classes, the rarer."""
        if self.multilabel or len(self.classes) != 2:
            return None
        return 1 if self.counts[1] <= self.counts[0] else 0

    @property
    def unlabelled(self) -> int:
        """The nodes that are neither validation nor test nodes, and have no training label."""
        return int(np.count_nonzero(self.store.split_codes <= NO_SPLIT)) - len(self.train)

    @property
    def has_unit_rows(self) -> bool:
        """Whether some block's rows were scaled to unit length, so that `--renormalise` can act."""
        return any(block["scale"] == "l2" for block in self.store.manifest.transforms)

    @property
    def edges_mislead(self) -> bool:
        probe = self.store.manifest.sweep["probe"]
        raw = probe[0]
        diffused = probe[self.store.manifest.k]
        return raw is not None and diffused is not None and diffused < raw - HARMFUL_DROP

    def forget_all_but(self, sets: list[str]) -> None:
        for cache in self.held.values():
            for key in [key for key in cache if key[0] not in sets]:
                del cache[key]

    def fits_thresholds(self, metric: str) -> bool:
        """A benchmark's published accuracy or F1 is taken at 0.5."""
        return metric != self.published_metric or metric == "roc-auc"
