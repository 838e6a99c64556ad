"""The graphs that the benchmarks use. Real ones are found by name, generated ones are made once and kept."""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from caching import package_fingerprint

from infomlp.pipeline import preprocess
from infomlp.pipeline.sources.generator import SHAPES, write_graph

DATA = Path(os.environ.get("INFOMLP_DATA") or Path.home() / ".cache" / "infomlp")
WORK = Path(os.environ.get("INFOMLP_BENCHMARK_DIR") or Path(tempfile.gettempdir()) / "infomlp-benchmarks")
SEED = 1  # the code was tuned on seed 0
GENERATED = {
    **{name: SHAPES[name] for name in ("arxiv", "yelp", "reddit")},
    "reddit-half": SHAPES["reddit"].scaled(0.5),
    "reddit-width": replace(SHAPES["reddit"], nodes=16_384, edges=500_000),
    "no-communities": replace(SHAPES["yelp"].scaled(0.5), inside=0.0, multilabel=False),
    "arxiv-tenth": replace(SHAPES["arxiv"].scaled(0.1), layout="graphsaint"),
    "papers-500th": SHAPES["papers"].scaled(0.002),
    "papers-fiftieth": SHAPES["papers"].scaled(0.02),
    "papers-tenth": SHAPES["papers"].scaled(0.1),
}
# The paper's Table 10.
CHAMELEON_WEIGHTS = (-0.8757, 2.8925, 1.2931, 0.4811, -0.1479, -0.4435, -0.5420, -0.5979, -0.5579, -0.5374)
GIVEN_SPLITS = ("chameleon", "chameleon-weighted", "texas", "cornell", "tolokers")


def generated(name):
    folder = WORK / "graphs" / f"{name}-shaped"
    if not folder.exists():
        write_graph(GENERATED[name], folder.with_suffix(".part"), SEED).rename(folder)
    return folder


def with_features(name, width):
    """Real topology, labels and split in GraphSAINT's layout, with generated features: for speed, never accuracy."""
    folder = WORK / "graphs" / name
    if not (folder / "feats.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for file in ("adj_full.npz", "class_map.json", "role.json"):
            shutil.copyfile(DATA / name / file, folder / file)
        nodes = np.load(folder / "adj_full.npz")["shape"][0]
        np.save(folder / "feats.npy", np.random.default_rng(SEED).standard_normal((nodes, width), np.float32))
    return folder


def source(name):
    if name in GENERATED:
        return generated(name)
    if name in ("arxiv-graph", "flickr-graph"):
        return with_features(name, {"arxiv-graph": 128, "flickr-graph": 500}[name])
    return real(name)


def real(name):
    """A folder under INFOMLP_DATA, or else a name to download."""
    return DATA / name if (DATA / name).is_dir() else name


def store(name, **options):
    """A graph's store. It is kept until the package's source changes, and then replaced."""
    versions = WORK / "stores" / "-".join([name, *map(str, options.values())])
    path = versions / package_fingerprint()
    if not (path / "manifest.json").exists():
        shutil.rmtree(versions, ignore_errors=True)
        preprocess(source(name), path, **options)
    return path


def labelled_store(name, path, seed, **options):
    """A real graph's store. The seed picks one of its given splits, or draws one where it has none."""
    options |= {"seed": seed, "split_index": seed if name in GIVEN_SPLITS else 0, "overwrite": True}
    options["neighbours"] = False  # so that the default method is infomlp, also for a graph in tables
    if name == "facebook":
        folder = DATA / name
        files = {
            "nodes": folder / "facebook_target.csv",
            "edges": folder / "facebook_edges.csv",
            "features": folder / "facebook.json",
        }
        columns = {
            "source_column": "id_1",
            "target_column": "id_2",
            "label_column": "page_type",
            "ignore": "facebook_id,page_name",
        }
        return preprocess(out=path, **files, **columns, **options)
    if name == "chameleon-weighted":
        name, options = "chameleon", options | {"hop_weights": CHAMELEON_WEIGHTS}
    return preprocess(real(name), path, **options)
