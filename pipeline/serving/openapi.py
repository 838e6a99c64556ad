"""The OpenAPI description of a server, with its model's own columns and classes."""

from ...storage.manifest import Json
from ..models.model import Model
from .columns import column_schemas, id_key
from .predictor import Predictor
from .request import MOST_BYTES, MOST_EDGES, MOST_NODES

ID: Json = {"type": ["string", "integer"]}
SHARE: Json = {"type": "number", "minimum": 0, "maximum": 1}
EDGE_VALUES = {
    "source": ID,
    "target": ID,
    "weight": {"type": "number", "minimum": 0},
    "type": {"type": ["string", "number", "null"]},
}
REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The token is missing or wrong.",
    "403": "The server has no token, and the request is not from its own machine.",
    "413": f"Over {MOST_BYTES >> 20} MiB, {MOST_NODES:,} nodes or {MOST_EDGES:,} edges.",
    "422": "A field cannot be used.",
    "429": "Too many large requests are waiting.",
    "503": "The store cannot be read.",
}


def _object(properties: Json, required: list[str], **more: object) -> Json:
    return {"type": "object", "properties": properties, "required": required, **more}


def _list(items: Json, **more: object) -> Json:
    return {"type": "array", "items": items, **more}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(name: str, **more: object) -> Json:
    return {"content": {"application/json": {"schema": _reference(name), **more}}}


def _node_schemas(predictor: Predictor) -> dict[str, Json]:
    model = predictor.model
    own_id = {id_key(model): {**ID, "description": "Edges name the node by it, and the answer repeats it."}}
    kinds = [] if model.needs_graph else column_schemas(model)
    schemas = {
        f"NewNode{place + 1 if len(kinds) > 1 else ''}": _object(own_id | columns, list(columns))
        for place, columns in enumerate(kinds)
    }
    if predictor.store:
        stored_id = {"id": {**ID, "description": "A node of the store, with no other key."}}
        schemas["StoredNode"] = _object(stored_id, ["id"], additionalProperties=False)
    return schemas


def _request(predictor: Predictor, node_names: list[str]) -> Json:
    fields = {"nodes": _list({"anyOf": [*map(_reference, node_names)]}, minItems=1, maxItems=MOST_NODES)}
    if names := predictor.edge_fields:
        values = [{**EDGE_VALUES[name], "title": name} for name in names]
        edge = {"type": "array", "prefixItems": values, "minItems": len(names), "maxItems": len(names)}
        meaning = f"Each is [{', '.join(names)}], and joins a new node to a stored one or to another new one."
        fields["edges"] = _list(edge, maxItems=MOST_EDGES, description=meaning)
    if not predictor.model.target:
        fields["probabilities"] = {"type": "boolean", "description": "Add the probability of each class."}
    return _object(fields, ["nodes"], additionalProperties=False)


def _prediction(model: Model) -> Json:
    if model.target:
        return _object({"node_id": ID, "prediction": {"type": "number"}}, ["node_id", "prediction"])
    answer: Json = {"prediction": {"enum": model.classes}, "confidence": SHARE}
    if model.decider.multilabel:
        answer = {name: _list(schema) for name, schema in answer.items()}
    probabilities = {"type": "object", "additionalProperties": SHARE}
    return _object({"node_id": ID, **answer, "probabilities": probabilities}, ["node_id", *answer])


def _get(summary: str, **more: object) -> Json:
    return {"get": {"summary": summary, "responses": {"200": {"description": summary}}, **more}}


def describe_api(predictor: Predictor, version: str, has_token: bool, root_path: str) -> Json:
    nodes = _node_schemas(predictor)
    text = {"type": "string"}
    schemas = {
        **nodes,
        "Request": _request(predictor, list(nodes)),
        "Prediction": _prediction(predictor.model),
        "Answer": _object({"predictions": _list(_reference("Prediction")), "notes": _list(text)}, ["predictions"]),
        "Error": _object({"error": text, "field": text}, ["error"]),
    }
    refusals = {status: {"description": meaning, **_content("Error")} for status, meaning in REFUSALS.items()}
    predict = {
        "operationId": "predict",
        "summary": "Answer for each node, in the order given.",
        "requestBody": {"required": True, **_content("Request", example=predictor.example())},
        "responses": {"200": {"description": "The predictions.", **_content("Answer")}, **refusals},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"infomlp: a {predictor.model.method} model", "version": version},
        "servers": [{"url": root_path or "/"}],
        "security": [{"token": []}] if has_token else [],
        "paths": {
            "/predict": {"post": predict},
            "/health": _get("Whether it answers, and with which model and store.", security=[]),
            "/metrics": _get("Counts and times, for Prometheus."),
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }
