"""One model, with one version of its store, answering requests. Threads may share it."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ...storage.errors import InfoMLPError, InputError
from ...storage.location import Location, PathLike
from ...storage.manifest import Json
from ...storage.store import FeatureStore
from ..models.arrivals import Arrivals, Party
from ..models.hybrid import Hybrid
from ..models.intake import ScaledChunk
from ..models.loading import load_model
from ..models.model import Model, Store
from ..models.predictions import as_records
from ..models.scoring import StoredNodes
from ..nodes.drift import Drift
from ..options import show_size
from ..runtime.progress import log
from ..sources.columns.edge_lists import ENDS, EdgeList
from ..sources.columns.known_nodes import StoredIds, names_of
from ..sources.columns.new_edges import further_roles
from ..sources.columns.record_nodes import Layout
from ..sources.tables.opening import ID_NAMES
from ..sources.tables.record_table import CellError, Record
from ..sources.tables.table import fold
from .columns import example_node, is_featureless_kind_known, refuse_shuffled
from .request import MOST_KEY_SETS, MOST_PROBABILITIES, JsonNodes, Request, RequestError, check_size, is_id, not_an_id

# A request within these takes a few milliseconds at most.
QUICK_NODES = 8
QUICK_EDGES = 128
FROM_THE_STORE = "A node that is given by its id alone is answered from the store. The request's edges do not reach it."


@dataclass
class _Job:
    """A request on its way. Its new nodes are in groups that have the same keys."""

    request: Request
    drift: Drift
    ids: list[object]  # for each node, as given; its place where it has none
    new: list[tuple[JsonNodes, Layout]] = field(default_factory=list)
    stored_places: list[int] = field(default_factory=list)
    stored_rows: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def new_places(self) -> list[int]:
        return [place for nodes, _ in self.new for place in nodes.places]


class Predictor:
    """`predict` takes and gives what `POST /predict` does. `memory` bounds what is held of the store, as in 4GiB."""

    def __init__(self, model: PathLike | Location | Model, store: Store = None, *, memory: str | None = None) -> None:
        self.model = load_model(model)
        self.store = store if store is None or isinstance(store, FeatureStore) else FeatureStore(store)
        self.arrivals: Arrivals | None = None
        if self.store is not None:
            self._open(self.store, memory)
        elif self.model.needs_graph:
            raise InputError(f"This {self.model.method} model answers only for a store's nodes. Give --store.")
        saved_id = self.model.description["columns"].get("id_column", "")
        self._id_names = {fold(name) for name in (*ID_NAMES, saved_id, *saved_id.split(",")) if name}
        self._takes_bare_ids = is_featureless_kind_known(self.model)
        embeds_text = any(block.text_model for block in self.model.transforms.blocks)
        self._may_wait = embeds_text or (self.store is not None and not self.store.root.is_local)
        self.predict(self.example())  # what cannot load fails here, and the first caller waits for nothing

    def _open(self, store: FeatureStore, memory: str | None) -> None:
        if isinstance(self.model, Hybrid):
            self.arrivals = Arrivals(self.model.with_edges(), store)
            if not self.arrivals.hold(memory):
                needed = show_size(2 * self.arrivals.neighbourhoods.held_bytes)
                log.warning(f"Neighbours are read from the store, which is slower. --memory {needed} would hold them.")
        self._stored = StoredNodes(self.model.on_store(store), store)
        self._index = self.arrivals.index if self.arrivals else StoredIds(store.ids)

    @property
    def edge_fields(self) -> list[str]:
        """The values of one edge. There are none if it takes no edges."""
        return [*ENDS, *further_roles(self.arrivals.details)] if self.arrivals else []

    def example(self) -> Json:
        """A request that it answers."""
        stored_id = self.store.ids[0].as_py() if self.store else None
        if self.model.needs_graph:
            return {"nodes": [{"id": stored_id}]}
        nodes = [example_node(self.model, "new-1")]
        if not self.arrivals:
            return {"nodes": nodes}
        types = self.arrivals.details.get("types") or [[""]]
        values = {"source": "new-1", "target": stored_id, "weight": 1.0, "type": types[0][0]}
        return {"nodes": nodes, "edges": [[values[name] for name in self.edge_fields]]}

    def is_quick(self, request: Request) -> bool:
        return len(request.nodes) <= QUICK_NODES and len(request.edges) <= QUICK_EDGES and not self._may_wait

    def _groups(self, nodes: list[Record]) -> Iterable[JsonNodes]:
        if len(nodes) == 1:
            return [JsonNodes(nodes, [0])]
        keys_of = tuple if self.model.transforms.is_positional else frozenset
        places: dict[Hashable, list[int]] = {}
        for place, node in enumerate(nodes):
            places.setdefault(keys_of(node), []).append(place)
        check_size("nodes", len(places), MOST_KEY_SETS, "different sets of keys")
        return [JsonNodes([nodes[place] for place in own], own) for own in places.values()]

    @staticmethod
    def _read_ids(nodes: JsonNodes, key: str, job: _Job) -> None:
        for row, (place, record) in enumerate(zip(nodes.places, nodes.records)):
            value = record[key]
            if not is_id(value):
                raise not_an_id(nodes.field(row, key), value)
            job.ids[place] = int(value) if isinstance(value, float) else value

    def _add_stored(self, nodes: JsonNodes, job: _Job) -> JsonNodes | None:
        """Of nodes that have just an id. Returns those that are new, where a kind of node has no features."""
        (key,) = nodes.columns
        self._read_ids(nodes, key, job)
        names = names_of([job.ids[place] for place in nodes.places])
        rows = self._index.find_names(names) if self.store else [-1] * len(names)
        lost = [at for at, row in enumerate(rows) if row < 0]
        if lost and not self._takes_bare_ids:
            lack = f"{names[lost[0]][:40]!r} is not in the store" if self.store else "the server has no store"
            remedy = "" if self.model.needs_graph else " Give the node's columns too."
            raise RequestError(nodes.field(lost[0], key), f"{lack}.{remedy}")
        job.stored_places += [place for place, row in zip(nodes.places, rows) if row >= 0]
        job.stored_rows += [row for row in rows if row >= 0]
        return JsonNodes([nodes.records[at] for at in lost], [nodes.places[at] for at in lost]) if lost else None

    def _add_new(self, nodes: JsonNodes, job: _Job) -> None:
        if self.model.needs_graph:
            problem = f"this {self.model.method} model answers only for stored nodes. Give the id alone."
            raise RequestError(nodes.field(0), problem)
        try:
            layout = self.model.intake.record_reader.layout(nodes)
        except InputError as error:
            raise nodes.named(error) from None
        refuse_shuffled(self.model, nodes, layout)
        nodes.single_columns = layout.single_columns
        if layout.remark:
            job.notes.append(f"{nodes.field(0)} {layout.remark}")
        if layout.id_key:
            self._read_ids(nodes, layout.id_key, job)
        elif job.request.edges:
            raise RequestError(nodes.field(0, "id"), "it is missing, so no edge can name the node. Give it.")
        job.new.append((nodes, layout))

    def _started(self, request: Request) -> _Job:
        if request.probabilities:
            if self.model.target:
                raise RequestError("probabilities", "this model predicts a number, so it has none. Leave it out.")
            check_size("probabilities", len(request.nodes) * self.model.outputs, MOST_PROBABILITIES, "values")
        job = _Job(request, Drift(self.model.transforms), ids=list(range(len(request.nodes))))
        for nodes in self._groups(request.nodes):
            is_bare = len(nodes.columns) == 1 and fold(nodes.columns[0]) in self._id_names
            if new := self._add_stored(nodes, job) if is_bare else nodes:
                self._add_new(new, job)
        return job

    def _scaled(self, job: _Job) -> Iterator[np.ndarray]:
        for nodes, layout in job.new:
            try:
                pieces = layout.pieces(nodes, job.drift)
                yield from (x for _, x in self.model.intake.scaled_pieces(pieces, job.drift))
            except InputError as error:
                raise nodes.named(error) from None

    def _with_ids(self, job: _Job) -> Iterator[ScaledChunk]:
        """There is at least one chunk. With edges, an id must name one node."""
        places = job.new_places
        job_ids = [job.ids[place] for place in places]
        names = names_of(job_ids)
        firsts = dict(zip(names_of([job.ids[place] for place in job.stored_places]), job.stored_places))
        for name, place in zip(names, places):
            if (other := firsts.setdefault(name, place)) != place:
                raise RequestError(f"nodes[{place}].id", f"nodes[{other}] has the id {name[:40]!r} too. Keep one.")
        done = 0
        for x in self._scaled(job) if places else [np.empty((0, self.model.transforms.width), np.float32)]:
            yield job_ids[done : done + len(x)], x
            done += len(x)

    def _edge_reader(self) -> Arrivals:
        if not self.arrivals:
            lack = "the server has no store" if isinstance(self.model, Hybrid) else "only a hybrid model reads them"
            raise RequestError("edges", f"{lack}. Leave them out.")
        return self.arrivals

    def _party(self, job: _Job) -> Party:
        stored = set(names_of([job.ids[place] for place in job.stored_places]))
        if stored and not stored.isdisjoint(names_of(end for edge in job.request.edges for end in edge[:2])):
            job.notes.append(FROM_THE_STORE)
        try:
            return self._edge_reader().party(self._with_ids(job), EdgeList(job.request.edges), "nodes", job.notes)
        except CellError as error:
            at = f"[{self.edge_fields.index(error.column)}]" if error.column else ""
            raise RequestError(f"edges[{error.row}]{at}", error.problem) from None

    def _hidden_of_new(self, job: _Job) -> Iterator[np.ndarray]:
        if job.request.edges:
            yield from self._edge_reader().hidden_of(self._party(job))
        else:
            yield from (self.model.hidden([x]) for x in self._scaled(job))

    def _records(self, job: _Job, hidden_of_new: Iterable[np.ndarray]) -> Iterator[Json]:
        """For the new nodes, and then for the stored ones."""
        model = self.arrivals.model if self.arrivals and job.request.edges else self.model
        for hidden in hidden_of_new:
            yield from as_records(model, hidden, job.request.probabilities)
        if job.stored_rows:
            for hidden in self._stored.looked_up(np.array(job.stored_rows), job.drift):
                yield from as_records(self._stored.model, hidden, job.request.probabilities)

    def _finished(self, job: _Job, hidden_of_new: Iterable[np.ndarray]) -> Json:
        try:
            records = list(self._records(job, hidden_of_new))
        except RequestError:
            raise
        except InputError as error:
            raise RequestError("nodes", str(error)) from None
        by_place = dict(zip(job.new_places + job.stored_places, records, strict=True))
        predictions = [{"node_id": node_id, **by_place[place]} for place, node_id in enumerate(job.ids)]
        notes = job.drift.notes() + job.notes
        return {"predictions": predictions, "notes": notes} if notes else {"predictions": predictions}

    @np.errstate(over="ignore", invalid="ignore")  # an answer that overflows is refused
    def answer(self, request: Request) -> Json:
        job = self._started(request)
        return self._finished(job, self._hidden_of_new(job))

    @np.errstate(over="ignore", invalid="ignore")
    def answer_together(self, requests: Sequence[Request]) -> list[Json | None]:
        """Quick requests with edges share one pass through the networks, most of whose time goes on reading weights.

        None stands for one that is left to `answer`, which then says what is wrong with it.
        """
        answers: list[Json | None] = [None] * len(requests)
        jobs: dict[int, tuple[_Job, Party]] = {}
        for place, request in enumerate(requests):
            with suppress(InfoMLPError, OSError):
                if request.edges:
                    job = self._started(request)
                    jobs[place] = job, self._party(job)
        if jobs:
            with suppress(InfoMLPError, OSError):
                layers = self._edge_reader().hidden_together([party for _, party in jobs.values()])
                for (place, (job, _)), hidden in zip(jobs.items(), layers):
                    answers[place] = self._finished(job, [hidden])
        return answers

    def predict(self, request: Json) -> Json:
        return self.answer(Request.of(request))
