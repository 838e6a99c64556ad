"""The options for a store that follows another: those that it remembers, under those that are given now."""

import os
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import partial

from ...storage.errors import InputError
from ...storage.manifest import Json
from ...storage.records import Reading
from ...storage.store import FeatureStore
from ..neighbours.names import has_neighbours
from ..options import FITTING_OPTIONS, Preprocessing, Tables, Updating, as_inputs, flag
from ..sources.tables.listing import Part, suffix
from ..sources.tables.opening import LINE_OPTIONS, entries
from ..sources.tables.table import fold
from .lists import as_edge_table, as_id_table

SPLIT_OPTIONS = ("split_column", "split_by_time", "split_by_group")
# They belong to the files of one run.
NOT_INHERITED = ("by_position", "source_column", "target_column", "weight_column", "type_column")
TYPED_FORMATS = (".parquet", ".feather", ".arrow", ".json", ".jsonl", ".ndjson")


def reading_of(store: FeatureStore) -> Reading:
    """A store of format 1 kept only how its ids and labels were named."""
    details = store.label_details
    return details.get("reading", Reading(flags=dict(details["columns"])))


def _refuse_other(name: str, store: FeatureStore) -> InputError:
    return InputError(f"{flag(name)} differs from what {store.root} was made with. Leave it out, or preprocess afresh.")


def settings_of(store: FeatureStore, given: Mapping[str, object]) -> Preprocessing:
    """The store's own, with its K. Any that are `given` must agree, so that the first command can be repeated."""
    manifest = store.manifest
    own: Json = {"rank": None, **manifest.config, "setting": manifest.setting, "neighbours": has_neighbours(manifest)}
    own["hop_weights"] = tuple(own["hop_weights"])
    asked = Preprocessing.take(given)
    for name in sorted(own.keys() & given.keys() - {"split_index"}):
        if getattr(asked, name) != (manifest.k if name == "k" else own[name]):
            raise _refuse_other(name, store)
    fixed = {"k": manifest.k, "max_k": max(manifest.k, 1), "select": None, "keep_hops": False}
    return Preprocessing.take(own | fixed | {"split_index": given.get("split_index", own["split_index"])})


def _is_plain_text(given: object, role: str) -> bool:
    found = entries(as_inputs(given), role)
    return all(isinstance(entry, Part) and suffix(entry.file) not in TYPED_FORMATS for entry in found)


def names_split(given: Mapping[str, object]) -> bool:
    return bool(given.keys() & {"split_column", "split_files"})


def _inherited(store: FeatureStore, given: Mapping[str, object]) -> Json:
    flags = {name: value for name, value in reading_of(store)["flags"].items() if name not in NOT_INHERITED}
    if names_split(given):
        flags = {name: value for name, value in flags.items() if name not in SPLIT_OPTIONS}
    # How lines are read does not apply to a change that comes as a data frame, or in another format.
    for role, name in LINE_OPTIONS.items():
        files = given.get(role, given.get(f"remove_{role}"))
        if flags.get(name) and (files is None or not _is_plain_text(files, role)):
            del flags[name]
    return flags


def _fitted(store: FeatureStore) -> Json:
    """The blocks say how columns are encoded. Only the text model is needed, to allow --text-device."""
    embedded = [block for block in store.manifest.transforms if block["text_model"]]
    fitted: Json = dict.fromkeys(("categorical", "text", "index_lists", "vocabulary", "text_model"))
    if embedded:
        fitted |= {"text": embedded[0]["columns"], "text_model": embedded[0]["text_model"]}
    return fitted


def _check_fitting(store: FeatureStore, given: Mapping[str, object]) -> None:
    is_recorded = "reading" in store.label_details
    own = reading_of(store)["flags"]
    for declared in fields(Tables):
        name = declared.name
        if name in FITTING_OPTIONS and name in given and (is_recorded or name in SPLIT_OPTIONS):
            one = Tables.take({"text": "text", name: given[name]}).remembered()
            if one.get(name) != own.get(name):
                raise _refuse_other(name, store)
    features = {fold(column) for block in store.manifest.transforms for column in block["columns"]}
    for column in Tables.take({"ignore": given.get("ignore")}).ignore:
        if fold(column) in features:
            raise InputError(f"--ignore {column}: that is a feature of {store.root}. Leave the flag or the column out.")
    has_labels = store.classes or store.labels.is_numeric
    if has_labels and str(given.get("task", store.task)).lower() != store.task:
        raise _refuse_other("task", store)


def _as_tables(store: FeatureStore, given: Mapping[str, object]) -> Json:
    details = store.manifest.tables["edges"].details
    conversions: dict[str, Callable[[object], object]] = {
        "edges": partial(as_edge_table, details=details, may_be_pairs=False),
        "remove_edges": partial(as_edge_table, details=details, may_be_pairs=True),
        "remove_nodes": as_id_table,
    }
    return {name: conversions[name](value) if name in conversions else value for name, value in given.items()}


def tables_of(store: FeatureStore, given: Mapping[str, object], is_whole: bool) -> Updating:
    """`given` has no None. With `is_whole`, the files are a full export, in which positions mean something."""
    given = _as_tables(store, given)
    _check_fitting(store, given)
    by_position = reading_of(store)["flags"].get("by_position") and bool(given.keys() & {"labels", "features"})
    positions = {"by_position": given.get("by_position", by_position)} if is_whole else {"positions": False}
    return Updating.take({**_inherited(store, given), **given, **_fitted(store), **positions})


def object_options(store: FeatureStore, source: object) -> Json:
    """Those that a graph in memory inherits: all, if the store was made from one too."""
    if isinstance(source, str | os.PathLike):
        return {}
    reading = store.label_details.get("reading")
    return dict(reading["flags"]) if reading and "has_ids" not in reading else {"task": store.task}
