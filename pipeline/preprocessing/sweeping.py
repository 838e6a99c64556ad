"""Steps 2 and 3: sweep every depth while summing up a sample of the rows, then score the depths and choose K."""

from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from ...storage import shards
from ...storage.manifest import Manifest, Shard, ShardEntry
from ...storage.records import Sweep
from ..diffusion.weights import Output, aug_gains, aug_output
from ..entropy.pairs import sample_pairs
from ..entropy.probe import Probe
from ..entropy.sums import Sample, SavedSums
from ..entropy.sweep import choose_depth, histogram_table, score_depth
from ..graph.edges import keys_of
from ..runtime.resume import Ledger
from .job import Job
from .reading import Graph
from .recipes import UNDIFFUSED, own_recipes
from .tasks import Diffusion

ENTROPY = "entropy"  # the table of histograms
CHOICE = "choice"  # the key in the ledger
MAX_PAIRS = 100_000  # the entropy's sampling error is then about 0.002 or less
HELD_OUT_SHARE = 10  # at most one edge in this many is held out, so that the graph stays much the same
# A learned distance keeps the sampled rows of every depth, so pairs x features is bounded. Its model needs some pairs.
LEARNED_VALUES = 1 << 20
MIN_LEARNED_PAIRS = 1000


@dataclass(frozen=True)
class SweepSums:
    """What the sweep leaves: each group's sums over the sample, and the outputs that it saved on its way."""

    sample: Sample
    groups: list[SavedSums]
    saved: list[Output]
    degree: float  # the mean of the visible nodes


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
    saved = [output for output in _outputs_to_save(job) if output != UNDIFFUSED or not job.basis]
    diffusion = Diffusion(
        gains=aug_gains(options, options.max_k),
        outputs=saved,
        column_weights=graph.sweep_weights,
    )
    groups = graph.diffuser.sweep(diffusion, sample, without=held_out)
    degree = 2 * graph.edge_table.details["visible"] / max(job.rows.visible, 1)
    return SweepSums(sample, [group["sums"] for group in groups], saved, degree)


def choose_k(job: Job, sums: SweepSums | None) -> Choice:
    """Step 3. With no sums, it returns the choice that was made already."""
    if sums is None:
        return job.ledger.result(CHOICE, Choice)
    options = job.options
    sample = job.runner.share(sums.sample)
    calls = [partial(score_depth, job.work, sums.groups, sample, depth, options) for depth in range(options.max_k + 1)]
    scores = job.runner.map("Estimating the entropy", calls, job.plan.task_needs)
    k, report = choose_depth(scores, options, sums.degree)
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


def _outputs_to_save(job: Job) -> list[Output]:
    """What the sweep can save, to spare step 4 from diffusing it again."""
    options = job.options
    if options.held_out_edges:  # its hops are over another graph than the store's
        return [UNDIFFUSED]
    if options.k is not None:
        return _outputs_at(job, options.k)
    if not options.keep_hops and job.plan.keeps_every_depth(job.work.free_bytes()):
        return [UNDIFFUSED, *(aug_output(options, depth) for depth in range(1, options.max_k + 1))]
    return [UNDIFFUSED]
