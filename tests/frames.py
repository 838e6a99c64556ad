"""Random tables, and the many forms in which people save them."""

import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from infomlp.pipeline import preprocess
from infomlp.storage import FeatureStore

FLAGS = {"categorical": "region", "text": "about"}
WORDS = ["red", "green apple", 'the 27" screen', "a, b", "semi; colon", "पानी किताब", "東京都", "#tag", "it's"]


def random_graph(seed, nodes=120, line_breaks=True):
    """Nodes with every kind of column, and their edges."""
    rng = np.random.default_rng(seed)
    ids = [f"{rng.choice(['n', '#n', '00', 'é'])}{node}" for node in rng.permutation(nodes)]
    label = rng.integers(3, size=nodes)
    words = [*WORDS, "two\nlines"] if line_breaks else WORDS
    frame = pd.DataFrame(
        {
            "id": ids,
            "size": (label + rng.normal(size=nodes)).round(3),
            "income": np.where(rng.random(nodes) < 0.1, np.nan, rng.lognormal(10, 2, nodes).round(2)),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=nodes), unit="D"),
            "region": rng.choice(["north", "south", "Köln"], nodes),
            "label": np.where(rng.random(nodes) < 0.2, None, np.array(["cat", "dog", "emu"])[label]),
            "split": rng.choice(["train", "valid", "test"], nodes, p=[0.6, 0.2, 0.2]),
            "about": [" ".join(rng.choice(words, 3)) for _ in range(nodes)],
        }
    )
    return frame, pd.DataFrame(rng.choice(ids, (3 * nodes, 2)), columns=["src", "dst"])


def _text(name, change=lambda text: text, encoding="utf-8", **options):
    def write(frame, folder):
        data = change(frame.to_csv(index=False, **options)).encode(encoding)
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return folder / name

    return write


def _file(name, save):
    def write(frame, folder):
        save(frame, folder / name)
        return folder / name

    return write


def _as_text(frame):
    return frame.astype({"joined": str}) if "joined" in frame else frame


def _records(frame):
    return json.loads(_as_text(frame).to_json(orient="records"))


def _partitioned(frame, folder):
    keys = [column for column in ("split", "region") if column in frame]
    pq.write_to_dataset(pa.Table.from_pandas(frame, preserve_index=False), folder / "hive", partition_cols=keys)
    (folder / "hive" / "_SUCCESS").touch()
    return folder / "hive"


def _two_files(frame, folder):
    frame[:50].to_csv(folder / "a.csv", index=False)
    frame[50:][frame.columns[::-1]].to_parquet(folder / "b.parquet", index=False)
    return [folder / "a.csv", folder / "b.parquet"]


def _spark(frame, folder):
    """Spark escapes a quote with a backslash."""

    def cell(value):
        text = "" if pd.isna(value) else str(value)
        return '"' + text.replace('"', '\\"') + '"' if set(text) & set('",\n') else text

    rows = [frame.columns, *_as_text(frame).itertuples(index=False)]
    (folder / "spark.csv").write_text("".join(",".join(map(cell, row)) + "\n" for row in rows))
    return folder / "spark.csv"


FORMS = {
    "csv": _text("t.csv"),
    "gzip": _text("t.csv.gz"),
    "all quoted": _text("t.csv", quoting=1),
    "tsv": _text("t.tsv", sep="\t"),
    "bars": _text("t.txt", sep="|"),
    "european": _text("t.csv", sep=";", decimal=",", date_format="%d.%m.%Y", lineterminator="\r\n"),
    "utf-16": _text("t.txt", encoding="utf-16", sep="\t"),
    "title and blank rows": _text("t.csv", lambda text: f"Export of 3 May\n\n{text}\n\n", encoding="utf-8-sig"),
    "spark csv": _spark,
    "parquet": _file("t.parquet", lambda frame, path: frame.to_parquet(path)),
    "indexed parquet": _file("t.parquet", lambda frame, path: frame.set_index(frame.columns[0]).to_parquet(path)),
    "feather": _file("t.feather", lambda frame, path: feather.write_feather(frame, path, chunksize=32)),
    "json lines": _file("t.jsonl", lambda frame, path: _as_text(frame).to_json(path, orient="records", lines=True)),
    "json": _file("t.json", lambda frame, path: path.write_text(json.dumps(_records(frame), indent=1))),
    "partitions": _partitioned,
    "two files": _two_files,
    "pandas": lambda frame, folder: frame,
    "pandas with an index": lambda frame, folder: frame.set_index(frame.columns[0]),
    "polars": lambda frame, folder: pl.from_pandas(frame),
    "arrow": lambda frame, folder: pa.Table.from_pandas(frame),
    "records": lambda frame, folder: _records(frame),
}


def written(form, frame, folder):
    folder.mkdir(parents=True)
    return FORMS[form](frame, folder)


def stored(folder, nodes, edges, **options):
    """Preprocess, and return the rows by id. Features are named, so that the order of the columns does not matter."""
    preprocess(out=folder, nodes=nodes, edges=edges, overwrite=True, **{"k": 2, "max_k": 2, **options})
    store = FeatureStore(folder)
    table = store.to_arrow(["x", "x_aug"]).sort_by("node_id")
    names = [
        f"{block['kind']} {block['columns'][feature % len(block['columns'])]} {feature * (block['kind'] != 'numbers')}"
        for block in store.manifest.transforms
        for feature in range(block["width"])
    ]
    rows = table.select(["node_id", "split", "label"]).to_pydict()
    values = np.hstack([np.array(table[name].to_pylist())[:, np.argsort(names)] for name in ("x", "x_aug")])
    return {**rows, "classes": store.classes, "edges": store.manifest.edges, "names": sorted(names)}, values
