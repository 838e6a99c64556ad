"""What Ray says of its nodes and its autoscaler, and how a request is put to it. No call here waits for a node."""

import json
from collections.abc import Mapping

import ray
from ray._private.ray_constants import DEBUG_AUTOSCALING_STATUS
from ray._private.state import available_resources_per_node
from ray.autoscaler.v2.schema import ClusterStatus
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.experimental.internal_kv import _internal_kv_get

from .ray_shape import Amount, Node, Request

HEAD = "node:__internal_head__"
NODE_ID = "ray.io/node-id"
NODE_GROUP = "ray.io/node-group"


def _amount(resources: Mapping[str, float]) -> Amount:
    return Amount(*(int(resources.get(name, 0)) for name in ("CPU", "memory", "GPU")))


def resources_of(amount: Amount) -> dict[str, float]:
    named = {"CPU": amount.cores, "memory": amount.memory, "GPU": amount.gpus}
    return {name: value for name, value in named.items() if value}


def selector_of(request: Request) -> dict[str, str]:
    """It names the nodes to avoid, so any that joins later is welcome."""
    return {NODE_ID: f"!in({','.join(sorted(request.avoided))})"} if request.avoided else {}


def live_nodes() -> list[Node]:
    free = available_resources_per_node()
    return [
        Node(
            id=node["NodeID"],
            total=_amount(node["Resources"]),
            free=_amount(free.get(node["NodeID"], {})),
            object_store=int(node["Resources"].get("object_store_memory", 0)),
            is_head=HEAD in node["Resources"],
            is_managed=NODE_GROUP in node["Labels"],
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def _status() -> ClusterStatus:
    return get_cluster_status(ray.get_runtime_context().gcs_address)


def is_growing() -> bool:
    """Whether an autoscaler is starting a node. Ray has two, which report in different places."""
    second = _status()
    first = json.loads(_internal_kv_get(DEBUG_AUTOSCALING_STATUS) or "{}").get("autoscaler_report", {})
    return any(
        [second.pending_launches, second.pending_nodes, first.get("pending_launches"), first.get("pending_nodes")]
    )


def is_queued(amount: Amount) -> bool:
    """Whether a task of this size waits for room, as against having its room and waiting for its process to start."""
    demands = _status().resource_demands.ray_task_actor_demand
    return any(_amount(queued.bundle) == amount for demand in demands for queued in demand.bundles_by_count)
