"""The typed records name exactly the keys that are saved and returned."""

import subprocess
import sys

from infomlp.pipeline import add, preprocess
from infomlp.storage import FeatureStore, records


def has_shape(record, shape):
    return shape.__required_keys__ <= record.keys() <= shape.__annotations__.keys()


def test_a_store_holds_the_declared_records(store):
    add(store, "ppr")
    add(store, "gpca")
    assert has_shape(add(store, "labels", seed=1), records.StoreSummary)
    manifest = FeatureStore(store).manifest
    assert has_shape(manifest.config, records.StoreConfig)
    assert has_shape(manifest.sweep, records.Sweep)
    shapes = {"features": records.SetDetails, "labels": records.LabelDetails, "edges": records.EdgeDetails}
    shapes["basis"] = records.BasisDetails
    for name, table in manifest.tables.items():
        assert name == "entropy" or has_shape(table.details, shapes[table.kind]), name


def test_a_dry_run_returns_the_declared_record(source, tmp_path):
    assert has_shape(preprocess(source, tmp_path / "s", dry_run=True), records.PlanSummary)


def test_the_records_load_neither_numpy_nor_arrow():
    code = "import sys, infomlp.storage.records; print(sorted({'numpy', 'pyarrow'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
