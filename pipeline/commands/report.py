"""`report`: one self-contained HTML page about a store and its models."""

from collections.abc import Sequence

from ...storage.errors import InputError
from ...storage.labels import OWN_LABELS
from ...storage.location import PathLike
from ...storage.store import FeatureStore
from ..models.model import Model
from ..results import ReportResult
from .outputs import new_file


def _is_of_this_version(model: Model, store: FeatureStore) -> bool:
    """Whether the scores that it recorded still hold, and its test nodes are still new to it."""
    description = model.description
    return (
        description["store"] == store.manifest.fingerprint
        and description.get("labels", store.identity()) == store.identity()  # format 1 has only the labels' name
        and (description["options"]["label_set"] or OWN_LABELS) == store.label_set
        and "refitted_on" not in description["result"]
    )


def report(
    store: PathLike,
    out: PathLike,
    models: Sequence[PathLike] = (),
    *,
    figures: str | None = None,
    overwrite: bool = False,
) -> ReportResult:
    """Write the page at `out`. With `figures` ("png" or "svg"), each figure is also saved beside it.

    Models of one version and split are chosen on validation. Others are scored on the nodes that none learnt from.
    """
    from ..reporting import candidates, page, saved_models, verdict  # matplotlib is slow to import

    if figures not in (None, "png", "svg"):
        raise InputError(f"--figures is png or svg, not {figures!r}.")
    opened = FeatureStore(store)
    file = new_file(out, overwrite, ".html", inputs=models)
    loaded = saved_models.load_models(models)
    if loaded:
        opened = saved_models.with_labels_of(loaded, opened)

    if all(_is_of_this_version(model, opened) for model in loaded.values()):
        ranked, sample = candidates.measure(opened, loaded)
        judgement = verdict.verdict(ranked, sample, opened.setting, opened.manifest.sweep["entropy"][0])
        comparison = saved_models.compare_if_possible(loaded, opened)
    else:
        rows = saved_models.unseen_rows(loaded, opened)
        comparison = saved_models.compare_models(loaded, opened, rows)
        ranked, sample = candidates.measure_on(rows, opened, loaded, comparison)
        judgement = verdict.across_versions(comparison, ranked[0])
    drawn = page.draw(opened, ranked, sample)
    exports = {}
    if figures:
        stem = file.uri[: -len(".html")]
        # Every name is checked before any file is written.
        exports = {name: new_file(f"{stem}-{name}.{figures}", overwrite, inputs=models) for name in drawn}
        for name, export in exports.items():
            export.write(drawn[name].render(figures))
    file.write(page.render_page(opened, ranked, sample, drawn, judgement, comparison).encode(), durable=True)
    saved = [str(export) for export in exports.values()]
    result: ReportResult = {"out": str(file), "figures": saved, "verdict": str(judgement)}
    if comparison:
        result["comparison"] = comparison
    return result
