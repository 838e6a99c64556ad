"""The steps from a source to a store's manifest: read, clean, sweep, diffuse and write."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from ...storage import shards
from ...storage.errors import InputError
from ...storage.labels import TRAIN
from ...storage.manifest import Json, Manifest, Shard, Table
from ...storage.records import StoreConfig, Sweep
from ..diffusion.weights import Output, aug_gains, aug_output, hop_outputs
from ..entropy.pairs import sample_pairs
from ..entropy.probe import Probe
from ..entropy.sums import Sample
from ..entropy.sweep import choose_depth, histogram_table, score_depth
from ..graph import cleaning
from ..graph.edges import Edges, degrees, keys_of
from ..nodes.scaling import describe_scaling
from ..nodes.splits import complete, row_order
from ..nodes.transforms import Transforms
from ..options import Preprocessing
from ..runtime.progress import log
from ..runtime.resume import Steps, shard_result
from ..sources.source import Source
from .budget import Plan
from .column_panels import Staged, Staging, fit_transforms, layouts_of, stage_part
from .feature_sets import Builder, split_column

MAX_PAIRS = 100_000
LEARNED_VALUES = 1 << 20  # pairs x features: a learned distance keeps the sampled rows of every depth
X = Output("x", 0)


class Assembly:
    """Each step is resumable, and asks for the ones before it only if its own result is missing."""

    def __init__(
        self, source: Source, options: Preprocessing, plan: Plan, steps: Steps, fingerprint: str, gpu: bool
    ) -> None:
        self.source, self.options, self.plan, self.steps, self.fingerprint = source, options, plan, steps, fingerprint
        self.runner, self.nodes = steps.runner, len(source.ids)
        split = source.split
        if split is None or not source.split_is_final:
            split = complete(source.ids, source.labels, split, options.seed, options.labels_per_class)
        self.order = row_order(split, options.seed)
        self.split_rows = np.bincount(split, minlength=4).tolist()
        self.labels = source.labels.take(self.order)
        shard_rows, group_rows = shards.plan_shards(self.split_rows, source.width)
        self.builder = Builder(
            steps=steps,
            plan=plan,
            stamp=lambda name: fingerprint,
            config=cast(StoreConfig, options.as_dict()),
            setting=options.setting or source.setting,
            split_rows=self.split_rows,
            shard_rows=shard_rows,
            group_rows=group_rows,
            ids=lambda start, stop: source.ids.take(self.order[start:stop]),
            staged=lambda: self.staged,
            edges=lambda: self.edges,
            gpu=gpu,
        )
        self.visible = self.nodes if self.builder.setting == "transductive" else sum(self.split_rows[:2])
        if not self.visible:
            raise InputError(f"Every node of {source.name} is a validation or test node, so training would see none.")

    def adopt(self, manifest: Manifest, damaged: list[str]) -> None:
        """Repair: take over what is sound in a finished store, so that only the damaged shards are written."""
        for name, table in manifest.tables.items():
            if name not in ("edges", "entropy"):
                self.builder.adopt(table, damaged)
            elif not any(shard.file in damaged for shard in table.shards):
                self.steps.assume(name, {**asdict(table), "sweep": {**manifest.sweep, "k": manifest.k}})

    def _read(
        self, features: bool = True, edges: bool = True, precise: tuple[int, ...] = ()
    ) -> tuple[list[Json], list[Json]]:
        """Stage the features and spill the edges, side by side."""
        source, work = self.source, self.steps.work
        fitted_rows = self.split_rows[TRAIN] or self.visible
        staging = Staging(panel_width=self.plan.width, fitted_rows=fitted_rows, precise=precise)
        prefix = f"staged/{'precise-' if precise else ''}w{self.plan.width}"
        staged = {f"{prefix}-{n}": part for n, part in enumerate(source.features if features else [])}
        spilled = {f"spilled/{n}": part for n, part in enumerate(source.edges if edges else [])}

        def calls() -> list[partial]:
            row_of = np.empty_like(self.order)
            row_of[self.order] = np.arange(self.nodes, dtype=np.int32)
            shared = self.runner.share(source.index), self.runner.share(row_of)
            return [
                *(
                    partial(cleaning.spill_part, work, *item, *shared, self.options.directed)
                    for item in spilled.items()
                ),
                *(partial(stage_part, work, *item, *shared, staging) for item in staged.items()),
            ]

        results = self.steps.run("Reading", [*spilled, *staged], calls, slots=self.plan.task_slots)
        return results[len(spilled) :], results[: len(spilled)]

    def _fit(self) -> Json:
        def fit_on(precise: tuple[int, ...]) -> Json:
            layouts = layouts_of(self._read(edges=False, precise=precise)[0])
            fitted = fit_transforms(self.steps.work, self.source.blocks, layouts, self.options.scale)
            return {**fitted, "precise": precise}

        fitted = fit_on(())
        if fitted["imprecise"]:
            self.steps.discard("staged")
            return fit_on(tuple(fitted["imprecise"]))
        return fitted

    @cached_property
    def transforms(self) -> Transforms:
        return Transforms.from_json(self.steps.once("transforms", self._fit)["blocks"])

    @cached_property
    def staged(self) -> Staged:
        parts = self._read(edges=False, precise=tuple(self.steps.once("transforms", self._fit)["precise"]))[0]
        staged = Staged(self.steps.work, layouts_of(parts), self.transforms, self.plan.width)
        if not self.transforms.normalised:
            return staged
        norms = np.ones((self.nodes, len(self.transforms.normalised)), np.float32)
        calls = [partial(Staged.measure_norms, replace(staged, layouts=part["layouts"])) for part in parts]
        for rows, columns, values in self.runner.map("Measuring rows", calls, self.plan.task_slots):
            norms[rows, columns] = values
        return replace(staged, norms=norms)

    def _report_unknown(self, unknown: int, known: int) -> None:
        origin = self.source.edges[0].origin
        if unknown and not known:
            raise InputError(
                f"{origin}: none of the {unknown:,} edges joins two of the nodes. "
                "Check that both files spell their ids alike, and that --id-column names the right column."
            )
        if unknown:
            log.warning(f"{origin}: dropped {unknown:,} of {unknown + known:,} edges, which name no known node.")

    def _clean(self) -> Json:
        options, spilled = self.options, self._read(features=not self.steps.finished(["transforms"]))[1]
        listed = sum(part["listed"] for part in spilled)
        self._report_unknown(sum(part["unknown"] for part in spilled), listed)
        bins = cleaning.plan_bins(spilled)
        files = [shards.shard_name("edges", index, self.fingerprint) for index in range(len(bins) - 1)]
        runs = self.runner.share([{"name": part["name"], "runs": part["runs"]} for part in spilled])
        settings = self.source.weighted, options.edge_fraction, options.seed, self.visible
        calls = [
            partial(cleaning.write_edge_shard, self.steps.work, f, runs, bins[n : n + 2], *settings)
            for n, f in enumerate(files)
        ]
        results = self.steps.run("Cleaning the edges", files, lambda: calls, slots=self.plan.task_slots)
        details = {
            "directed": options.directed,
            "weighted": self.source.weighted,
            "listed": listed,
            "loops": listed - sum(sum(part["bins"]) for part in spilled),
            "repeats": sum(result["repeats"] for result in results),
            "visible": sum(result["visible"] for result in results),
        }
        log.info(
            f"Edges: {listed:,} listed; {details['loops']:,} self-loops and {details['repeats']:,} repeats dropped"
            + ("; features flow from source to target." if options.directed else " (a reverse edge is a repeat).")
        )
        checksums = {name: checksum for result in results for name, checksum in result["files"].items()}
        return {
            "kind": "edges",
            "shards": [result["shard"] for result in results],
            "details": details,
            "files": checksums,
        }

    def _table(self, name: str, make: Callable[[], Json]) -> Table:
        result = self.steps.once(name, make)
        return Table(
            kind=name, shards=[Shard(**shard) for shard in result["shards"]], details=result.get("details", {})
        )

    @cached_property
    def edges(self) -> Edges:
        table, work = self._table("edges", self._clean), self.steps.work
        self.steps.discard("spilled")
        files = [(work if (work / shard.file).is_file() else self.steps.store, shard) for shard in table.shards]
        return Edges(files=files, nodes=self.nodes, directed=self.options.directed, weighted=self.source.weighted)

    def _sample(self) -> Sample:
        options, count = self.options, self._table("edges", self._clean).details["visible"]
        learned = options.distance == "learned"
        most = min(MAX_PAIRS, count // 10 if options.held_out_edges else count)
        most = min(most, max(1000, LEARNED_VALUES // self.source.width)) if learned else most
        call = partial(sample_pairs, self.edges, self.visible, count, most, options.seed)
        probe = Probe.plan(self.labels, self.split_rows, self.builder.setting == "transductive")
        return Sample(self.runner.map("Sampling pairs", [call])[0], probe, learned)

    def _sets(self, depth: int) -> dict[str, Output]:
        return {"x": X, "x_aug": aug_output(self.options, depth), **hop_outputs(depth * self.options.keep_hops)}

    def _sweep(self) -> Json:
        options, sample, depths = self.options, self._sample(), range(self.options.max_k + 1)
        without, outputs = None, [X]
        if options.held_out_edges:
            without = np.sort(keys_of(*sample.pairs[:, : sample.pairs.shape[1] // 2]))
        elif options.k is not None:
            outputs = list(self._sets(options.k).values())
        elif not options.keep_hops and self.plan.keeps_every_depth(self.steps.work.free_bytes()):
            outputs += [aug_output(options, depth) for depth in depths[1:]]
        gains = aug_gains(options, options.max_k)
        recipe = {"gains": gains, "column_weights": self.transforms.sweep_weights()}
        groups = self.builder.run_pass("sweep", self.builder.sections[0], outputs, sample, without, **recipe)
        sums, shared = [group["sums"] for group in groups], self.runner.share(sample)
        calls = [partial(score_depth, self.steps.work, sums, shared, depth, options) for depth in depths]
        scores = self.runner.map("Estimating the entropy", calls, self.plan.task_slots)
        sweep = choose_depth(scores, options)
        for output in set(outputs) - set(self._sets(sweep["k"]).values()):
            self.steps.discard(f"panels/{output.name}")
        shard = shards.write_table(
            self.steps.work, shards.shard_name("entropy", 0, self.fingerprint), histogram_table(scores)
        )
        return {**shard_result(shard), "shards": [asdict(shard)], "sweep": sweep}

    def _node_columns(self) -> Callable[[int, int], Json]:
        degree = self.runner.map("Counting degrees", [partial(degrees, self.edges)])[0]
        norms = self.staged.norms if self.transforms.normalised else None
        split = np.repeat(np.arange(4, dtype=np.int8), self.split_rows)
        return lambda start, stop: {
            "row": np.arange(start, stop, dtype=np.int32),
            "split": split_column(split[start:stop]),
            "label": self.labels.values.take(np.arange(start, stop)),
            "degree": degree[start:stop],
            **({} if norms is None else {"row_norms": shards.vectors(norms[start:stop])}),
        }

    def manifest(self) -> Manifest:
        options, source, builder = self.options, self.source, self.builder
        edges, transforms = self.edges, self.transforms
        for block in transforms.blocks:
            log.info(describe_scaling(block))
        sweep = dict(self.steps.once("entropy", self._sweep)["sweep"])
        depth = sweep.pop("k")
        labels = {"classes": self.labels.classes, "metric": source.metric, "columns": source.columns}
        nodes = builder.row_table("nodes", self._node_columns, labels)
        sets = self._sets(depth)
        details = {name: {"kind": "hop" if out.is_hop else name, "k": out.depth} for name, out in sets.items()}
        features = builder.feature_sets(sets, aug_gains(options, depth), options.dtype, details)
        others = {name: self._table(name, make) for name, make in (("edges", self._clean), ("entropy", self._sweep))}
        return Manifest(
            fingerprint=self.fingerprint,
            source=source.name,
            config=cast(StoreConfig, options.as_dict()),
            setting=builder.setting,
            nodes=self.nodes,
            edges=edges.count,
            features=source.width,
            k=depth,
            sweep=cast(Sweep, sweep),
            transforms=transforms.to_json(),
            split_rows=self.split_rows,
            shard_rows=builder.shard_rows,
            group_rows=builder.group_rows,
            tables={"nodes": nodes, **features, **others},
        )
