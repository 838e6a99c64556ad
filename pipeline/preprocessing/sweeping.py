"""Steps 2 and 3: sweep every depth while summing up a sample of the rows, then score the depths and choose K."""

from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from ...storage import shards
from ...storage.location import Location
from ...storage.manifest import Manifest, Shard, ShardEntry
from ...storage.records import Sweep
from ..diffusion.weights import Output, aug_gains, aug_output
from ..entropy.pairs import sample_pairs
from ..entropy.probe import Probe
from ..entropy.sums import Sample, SavedSums
from ..entropy.sweep import (
    DEFAULT_K,
    DepthScore,
    choose_depth,
    depth_to_confirm,
    estimates,
    histogram_table,
    score_depth,
)
from ..graph.edges import keys_of
from ..runtime.resume import Ledger
from .job import Job
from .reading import Graph
from .recipes import UNDIFFUSED, own_recipes
from .sketching import SKETCH_WIDTH, sketching
from .tasks import Diffusion

ENTROPY = "entropy"  # the table of histograms
CHOICE = "choice"  # the key in the ledger
MAX_PAIRS = 100_000  # the entropy's sampling error is then about 0.002 or less
HELD_OUT_SHARE = 10  # at most one edge in this many is held out, so that the graph stays much the same
# A learned distance keeps the sampled rows of every depth, so pairs x features is bounded. Its model needs some pairs.
LEARNED_VALUES = 1 << 20
MIN_LEARNED_PAIRS = 1000
# Shortcuts. They follow from the input alone, so that every machine chooses the same K.
LARGE_NODES = 100_000
LIKELY_DEPTH = 8  # near every K from 6 to 10, for which a second pass would cost the most
SKETCHED_DEGREE = 100
SKETCHED_FEATURES = 3 * SKETCH_WIDTH


@dataclass(frozen=True)
class SweepSums:
    """What the sweep leaves: each group's sums over the sample up to `deepest`, and what it saved on its way."""

    sample: Sample
    groups: list[SavedSums]
    deepest: int
    saved: list[Output]
    degree: float  # the mean of the visible nodes
    sketched: list[DepthScore]  # at every depth, if there was a sketch


class Choice(TypedDict):
    """K, the scores that it was chosen by, and the shard with their histograms."""

    k: int
    sweep: Sweep
    shard: ShardEntry
    files: dict[str, str]


def sweep(job: Job, graph: Graph) -> SweepSums | None:
    """Step 2. Returns None if K has been chosen already."""
    if job.ledger.finished([CHOICE]):
        return None
    options = job.options
    sample = _draw_sample(job, graph)
    held_out = np.sort(keys_of(*sample.edges)) if options.held_out_edges else None
    degree = 2 * graph.edge_table.details["visible"] / max(job.rows.visible, 1)
    weights = graph.sweep_weights
    sketched = []
    deepest = options.max_k
    if _sketches(job, sample, degree):
        of_sketch = sketching(graph.diffuser, weights, options.seed)
        sums = of_sketch.sweep(Diffusion(gains=aug_gains(options, deepest), outputs=[]), sample, without=held_out)
        sketched = _score(job, of_sketch.ledger.work, [group["sums"] for group in sums], sample, deepest)
        deepest = depth_to_confirm(sketched) if options.k is None else max(options.k, DEFAULT_K)
    saved = [output for output in _outputs_to_save(job, deepest) if output != UNDIFFUSED or not job.basis]
    diffusion = Diffusion(gains=aug_gains(options, deepest), outputs=saved, column_weights=weights)
    groups = graph.diffuser.sweep(diffusion, sample, without=held_out)
    return SweepSums(sample, [group["sums"] for group in groups], deepest, saved, degree, sketched)


def _sketches(job: Job, sample: Sample, degree: float) -> bool:
    """On a dense graph hops are costly, and few are of use. Two of them smooth away what a sketch would blur."""
    options = job.options
    size = job.plan.size
    is_costly = size.nodes >= LARGE_NODES and degree >= SKETCHED_DEGREE and size.features >= SKETCHED_FEATURES
    is_probed = options.k is None and options.select == "validation" and sample.probe is not None
    has_depths_to_spare = options.max_k >= 2 * max(options.k or 0, DEFAULT_K)
    return is_costly and has_depths_to_spare and not sample.keep_rows and (is_probed or options.k is not None)


def _score(job: Job, work: Location, groups: list[SavedSums], sample: Sample, deepest: int) -> list[DepthScore]:
    shared = job.runner.share(sample)
    calls = [partial(score_depth, work, groups, shared, depth, job.options) for depth in range(deepest + 1)]
    return job.runner.map("Estimating the entropy", calls, job.plan.task_needs)


def choose_k(job: Job, sums: SweepSums | None) -> Choice:
    """Step 3. With no sums, it returns the choice that was made already."""
    if sums is None:
        return job.ledger.result(CHOICE, Choice)
    scores = _score(job, job.work, sums.groups, sums.sample, sums.deepest)
    estimated = estimates(scores[-1], sums.sketched[sums.deepest :]) if sums.sketched else []
    k, report = choose_depth(scores, job.options, sums.degree, estimated, _likely_depths(job, sums.deepest))
    for output in set(sums.saved) - set(_outputs_at(job, k)):
        job.ledger.discard(f"panels/{output.name}")
    shard = shards.write_table(job.work, shards.shard_name(ENTROPY, 0, job.fingerprint), histogram_table(scores))
    return job.ledger.record(CHOICE, _choice(k, report, shard))


def keep_choice(ledger: Ledger, manifest: Manifest) -> None:
    """For a repair: count K as chosen, since the store's histograms are sound."""
    (shard,) = manifest.tables[ENTROPY].shards
    ledger.assume(CHOICE, _choice(manifest.k, manifest.sweep, shard))


def _choice(k: int, report: Sweep, shard: Shard) -> Choice:
    return {"k": k, "sweep": report, "shard": shard.entry(), "files": {shard.file: shard.checksum}}


def _draw_sample(job: Job, graph: Graph) -> Sample:
    options = job.options
    visible_edges = graph.edge_table.details["visible"]
    is_learned = options.distance == "learned"
    most = MAX_PAIRS
    if options.held_out_edges:
        most = min(most, visible_edges // HELD_OUT_SHARE)
    if is_learned:
        most = min(most, max(MIN_LEARNED_PAIRS, LEARNED_VALUES // job.plan.size.features))
    parts = graph.edges.parts(job.plan.edge_tasks(graph.edges.count))
    pairs = sample_pairs(job.runner, job.plan.task_needs, parts, job.rows.visible, visible_edges, most, options.seed)
    probe = Probe.plan(job.labels, job.rows.split_rows, transductive=job.rows.setting == "transductive")
    return Sample(pairs, probe, keep_rows=is_learned)


def _outputs_at(job: Job, k: int) -> list[Output]:
    return [recipe.output for recipe in own_recipes(job.options, k, job.fingerprint, job.basis)]


def _likely_depths(job: Job, deepest: int) -> list[int]:
    """A guess is enough on a sparse graph, where saving a depth costs about as much as a hop."""
    size = job.plan.size
    return [LIKELY_DEPTH] if size.nodes >= LARGE_NODES and not size.is_dense and deepest >= LIKELY_DEPTH else []


def _outputs_to_save(job: Job, deepest: int) -> list[Output]:
    """What the sweep can save, to spare step 4 from diffusing it again."""
    options = job.options
    if options.held_out_edges:  # its hops are over another graph than the store's
        return [UNDIFFUSED]
    if options.k is not None:
        return _outputs_at(job, options.k)
    depths = range(1, deepest + 1) if job.plan.size.is_dense else _likely_depths(job, deepest)
    if options.keep_hops or not job.plan.has_room_for(len(depths), job.work.free_bytes()):
        return [UNDIFFUSED]
    return [UNDIFFUSED, *(aug_output(options, depth) for depth in depths)]
