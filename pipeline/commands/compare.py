"""`compare`: saved models against each other, or else several methods over several seeds."""

from collections.abc import Mapping, Sequence
from typing import Unpack, overload

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.store import FeatureStore
from ..keywords import CompareOptions
from ..options import Resources, Training, refuse_unknown
from ..reporting.saved_models import compare_models, load_models, unseen_rows, with_labels_of
from ..results import ComparisonResult, ModelComparison

SEEDS = 3
NOT_TRAINED = "to saved models, which are scored as they are"


def _compare_saved(store: FeatureStore, paths: Sequence[PathLike], options: Mapping[str, object]) -> ModelComparison:
    given = Training.take(options)
    resources = Resources.take(options)
    given.refuse(given.changed().keys() - {"metric", "label_set"}, NOT_TRAINED)
    resources.refuse(resources.changed(), NOT_TRAINED)
    models = load_models(paths)
    if not models:
        raise InputError("The list of models is empty. Give some, or leave it out to train several methods.")
    labelled = store.view(given.label_set) if given.label_set else with_labels_of(models, store)
    return compare_models(models, labelled, unseen_rows(models, labelled), given.metric)


@overload
def compare(
    store: PathLike,
    models: None = None,
    *,
    methods: Sequence[str] = (),
    seeds: int = SEEDS,
    configs: Sequence[PathLike] = (),
    **options: Unpack[CompareOptions],
) -> ComparisonResult: ...


@overload
def compare(
    store: PathLike,
    models: Sequence[PathLike],
    *,
    methods: Sequence[str] = (),
    seeds: int = SEEDS,
    configs: Sequence[PathLike] = (),
    **options: Unpack[CompareOptions],
) -> ModelComparison: ...


def compare(
    store: PathLike,
    models: Sequence[PathLike] | None = None,
    *,
    methods: Sequence[str] = (),
    seeds: int = SEEDS,
    configs: Sequence[PathLike] = (),
    **options: Unpack[CompareOptions],
) -> ComparisonResult | ModelComparison:
    """Score saved `models` on the labelled nodes that none of them learnt from, each against the first.

    With no `models`, train each method with each seed and rank them on validation. A file in `configs` applies to its
    own method.
    """
    refuse_unknown(options, Training, Resources)
    if models is None:
        from ..reporting.method_trials import compare_methods  # it loads torch

        return compare_methods(FeatureStore(store), methods, seeds, configs, options)
    if methods or configs or seeds != SEEDS:
        raise InputError(f"--methods, --seeds and --config do not apply {NOT_TRAINED}. Leave them out.")
    return _compare_saved(FeatureStore(store), models, options)
