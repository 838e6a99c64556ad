"""Step 4, write: the table of nodes and the feature sets at the chosen K, and the manifest that lists them."""

from collections.abc import Callable
from typing import cast

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.labels import OWN_LABELS, split_codes
from ...storage.manifest import Manifest, Shard, Table
from ...storage.records import LabelDetails, StoreConfig
from .feature_sets import make_sets
from .job import Job
from .label_tables import label_columns, label_details, write_label_shards
from .passes import Diffuser
from .reading import EDGES, Graph
from .recipes import own_recipes
from .sweeping import ENTROPY, Choice


def write(job: Job, graph: Graph, choice: Choice) -> Manifest:
    # The nodes come first: their row norms need the staged features, which making the sets deletes.
    features = graph.features
    nodes = write_nodes(job, graph.diffuser, lambda: features.stage().norms if features.transforms.normalised else None)
    feature_sets = make_sets(graph.diffuser, own_recipes(job.options, choice["k"], job.fingerprint, job.basis))
    entropy: Table[dict[str, str]] = Table(kind="entropy", shards=[Shard(**choice["shard"])], details={})
    return Manifest(
        fingerprint=job.fingerprint,
        source=job.source.name,
        config=cast(StoreConfig, job.options.as_dict()),
        setting=job.rows.setting,
        nodes=job.rows.nodes,
        edges=graph.edges.count,
        features=job.source.width,
        k=choice["k"],
        sweep=choice["sweep"],
        transforms=graph.features.transforms.to_json(),
        split_rows=job.rows.split_rows,
        shard_rows=job.rows.shard_rows,
        group_rows=job.rows.group_rows,
        tables={OWN_LABELS: nodes, **graph.tables, **feature_sets, EDGES: graph.edge_table, ENTROPY: entropy},
    )


def write_nodes(job: Job, diffuser: Diffuser, norms: Callable[[], np.ndarray | None]) -> Table[LabelDetails]:
    """`norms` gives each row's length in each l2 block. It is asked only if a shard is still to be written."""
    files = job.rows.shard_files(OWN_LABELS, job.fingerprint)
    if not job.ledger.finished(files):
        parts = _node_parts(job, diffuser.degrees(), norms())
        write_label_shards(job.ledger, OWN_LABELS, files, parts, job.plan.task_needs)
    source = job.source
    details = label_details(job.labels, source.metric, source.columns)
    if source.split_rule:
        details["split_rule"] = source.split_rule
    if source.reading:
        details["reading"] = source.reading
    return Table(kind="labels", shards=job.ledger.shards(files), details=details)


def _node_parts(job: Job, degree: np.ndarray, norms: np.ndarray | None) -> list[pa.Table]:
    """The content of each shard of the table of nodes."""
    split = split_codes(job.rows.split_rows)
    parts = []
    for ids, (start, stop) in zip(job.rows.shard_ids, job.rows.shard_bounds):
        columns = {
            "node_id": ids,
            "row": np.arange(start, stop, dtype=np.int32),
            **label_columns(job.labels, split, start, stop),
            "degree": degree[start:stop],
        }
        if norms is not None:
            columns["row_norms"] = shards.vectors(norms[start:stop])
        parts.append(pa.table(columns))
    return parts
