"""`report`: one self-contained HTML page about a store and its models."""

from collections.abc import Sequence

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ..models.loading import load_model
from ..models.model import Model
from ..results import ReportResult
from .outputs import new_file


def _load_models(paths: Sequence[PathLike]) -> dict[str, Model]:
    """Each under its folder's name, or its whole path where two share a name."""
    names = [Location.of(path).name for path in paths]
    models = {}
    for name, path in zip(names, paths):
        title = name if names.count(name) == 1 else str(path)
        models[title] = load_model(path)
    return models


def _labels_of(model: Model, store: FeatureStore) -> str | None:
    """What tells one set of labels and splits from another. A model of format 1 has only its name."""
    name = model.description["options"]["label_set"]
    current = store.view(name).identity() if name is None or name in store.manifest.tables else name
    return model.description.get("labels", current)


def _check_comparable(models: dict[str, Model], store: FeatureStore) -> None:
    """Scores may stand side by side only if they are of the same test nodes."""
    for name, model in models.items():
        if model.description["store"] != store.manifest.fingerprint:
            raise InputError(f"{name} was trained on another store than {store.root}. Report on its own store.")
        if "refitted_on" in model.description["result"]:
            raise InputError(f"{name} has learnt from the test nodes too. Report on a model trained without --refit.")
    label_sets = {_labels_of(model, store) for model in models.values()}
    if len(label_sets) > 1:
        raise InputError(
            f"{' and '.join(models)} were not all trained with the same label set, so their test nodes differ. "
            "Report on them apart."
        )


def _with_labels_of(models: dict[str, Model], store: FeatureStore) -> FeatureStore:
    """The store with the models' label set, which must be as they knew it: they are scored on it again."""
    if not models:
        return store
    name, model = next(iter(models.items()))
    labelled = store.view(model.description["options"]["label_set"])
    if _labels_of(model, store) != labelled.identity():
        raise InputError(f"The labels of {store.root} were replaced after {name} was trained. Train it again.")
    return labelled


def report(
    store: PathLike,
    out: PathLike,
    models: Sequence[PathLike] = (),
    *,
    figures: str | None = None,
    overwrite: bool = False,
) -> ReportResult:
    """Write the page at `out`. With `figures` ("png" or "svg"), each figure is also saved beside it."""
    from ..reporting import candidates, page, verdict  # matplotlib is slow to import

    if figures not in (None, "png", "svg"):
        raise InputError(f"--figures is png or svg, not {figures!r}.")
    opened = FeatureStore(store)
    file = new_file(out, overwrite, ".html", inputs=models)
    loaded = _load_models(models)
    _check_comparable(loaded, opened)
    opened = _with_labels_of(loaded, opened)

    ranked, sample = candidates.measure(opened, loaded)
    drawn = page.draw(opened, ranked, sample)
    exports = {}
    if figures:
        stem = file.uri[: -len(".html")]
        # Every name is checked before any file is written.
        exports = {name: new_file(f"{stem}-{name}.{figures}", overwrite, inputs=models) for name in drawn}
        for name, export in exports.items():
            export.write(drawn[name].render(figures))
    judgement = verdict.verdict(ranked, sample, opened.setting, opened.manifest.sweep["entropy"][0])
    file.write(page.render_page(opened, ranked, sample, drawn, judgement).encode(), durable=True)
    return {"out": str(file), "figures": [str(export) for export in exports.values()], "verdict": str(judgement)}
