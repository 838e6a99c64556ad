"""Getting to know a cluster at the start of a job, and asking for a worker or a GPU if it has none."""

from contextlib import suppress

from ..options import Resources
from .progress import log
from .ray_nodes import live_nodes
from .ray_shape import Amount, Node, Request
from .ray_waiting import Unplaced, Waiter, await_node

TINY_MEMORY = 4 << 30  # a head with less, or with one core, is not meant for work
OFFER_SECONDS = 15  # for an autoscaler to take up a request that the job can do without: it looks every 5 s
TITLE = "The job"
A_CORE = Request(amount=Amount(cores=1))
A_GPU = Request(amount=Amount(cores=1, gpus=1))


def _offered(request: Request, resources: Resources) -> bool:
    """Whether the cluster has, or soon gets, a node that the job would prefer."""
    waiter = Waiter(TITLE, resources)
    waiter.patience = min(waiter.patience, OFFER_SECONDS)
    with suppress(Unplaced):
        await_node(waiter, request)
        return True
    return False


def _more_than(head: Node) -> Request | None:
    """What to ask for in place of a tiny head. An autoscaler starts a node only for what no present one could hold."""
    if head.total.memory < TINY_MEMORY:
        return Request(amount=Amount(cores=1, memory=head.total.memory + (1 << 20)), avoided=frozenset([head.id]))
    if head.total.cores == 1:
        return Request(amount=Amount(cores=2), avoided=frozenset([head.id]))
    return None


def gather(resources: Resources, prefers_gpu: bool) -> bool:
    """Return once the cluster has a node to plan for, with whether the job is to use GPUs."""
    if resources.device == "cuda":
        await_node(Waiter("--device cuda", resources, remedy="Add a node with a GPU, leave the option out"), A_GPU)
        return True

    wants_gpu = prefers_gpu and resources.device == "auto"
    if wants_gpu and any(node.is_managed for node in live_nodes()):
        if _offered(A_GPU, resources):
            return True
        log.info("No node with a GPU came, so the job runs on CPUs.")

    await_node(Waiter(TITLE, resources, remedy="Start a worker"), A_CORE)
    nodes = live_nodes()
    if wants_gpu and A_GPU.places(nodes):
        return True
    has_worker = any(node.total.cores and not node.is_head for node in nodes)
    if not has_worker and resources.ray != "local":
        larger = _more_than(next(node for node in nodes if node.is_head))
        if larger and not _offered(larger, resources):
            log.info("No larger worker came, so the job is planned for the head.")
    return wants_gpu and A_GPU.places(live_nodes()) > 0
