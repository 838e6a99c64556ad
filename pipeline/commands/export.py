"""`export`: a model as ONNX, with its numeric scaling inside."""

import json
from typing import Any

import numpy as np

from ...storage.location import PathLike
from ...storage.manifest import Json
from ..models.model import Model, load_model
from ..nodes.transforms import Scaler, Transforms
from ..runtime.progress import log
from .outputs import new_file

OPSET = 17
# Past this ratio of a column's offset to its spread, float32 keeps fewer than three digits of it.
FLOAT32_OFFSET = 10_000


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def apply(self, operation: str, *inputs: str | np.ndarray, name: str = "", **attributes: Any) -> str:
        from onnx import helper, numpy_helper

        names = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        output = name or f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output


def _scaled_block(graph: _Graph, values: str, scaler: Scaler, dtype: type) -> str:
    """The steps of `Scaler`, on an input of `dtype`. The result is float32."""
    from onnx import TensorProto

    block = scaler.block
    if block.median:
        values = graph.apply("Where", graph.apply("IsNaN", values), np.array(block.median, dtype), values)
    origin, unit, is_logged = np.zeros(block.width), np.ones(block.width), np.zeros(block.width, bool)
    mean, deviation = np.array(block.mean or origin), np.array(block.deviation or unit)
    for feature, own_origin, own_unit in scaler.logs:
        origin[feature], unit[feature], is_logged[feature] = own_origin, own_unit, True
    # Whichever step comes first for a column takes its offset away, in the input's precision.
    values = graph.apply("Sub", values, np.where(is_logged, origin, mean).astype(dtype))
    values = graph.apply("Div", values, np.where(is_logged, unit, deviation).astype(dtype))
    values = graph.apply("Cast", values, to=TensorProto.FLOAT)
    if block.logs:
        centred = graph.apply("Sub", graph.apply("Asinh", values), mean.astype(np.float32))
        values = graph.apply("Where", is_logged, graph.apply("Div", centred, deviation.astype(np.float32)), values)
    if block.limit:
        limit = np.array(block.limit, np.float32)
        values = graph.apply("Min", graph.apply("Max", values, -limit), limit)
    if block.scale == "l2":
        counted = graph.apply("Mul", values, scaler.in_unit_row.astype(np.float32))
        length = graph.apply("Max", graph.apply("ReduceL2", counted, axes=[1]), np.array([1e-30], np.float32))
        values = graph.apply("Where", scaler.in_unit_row, graph.apply("Div", values, length), values)
    return values


def _scaled(graph: _Graph, transforms: Transforms, dtype: type) -> str:
    parts = []
    for scaler, span in zip(transforms.scalers, transforms.spans):
        part = graph.apply("Slice", "features", np.array([span.start]), np.array([span.stop]), np.array([1]))
        parts.append(_scaled_block(graph, part, scaler, dtype))
    return graph.apply("Concat", *parts, axis=1)


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> Json:
    """Write an ONNX file from unscaled `features` to `probabilities` and `prediction`. Returns its metadata."""
    from onnx import TensorProto, checker, helper

    loaded, file = load_model(model), new_file(out, overwrite, ".onnx", inputs=[model])
    loaded.require_raw_input()
    graph, decider, classes = _Graph(), loaded.decider, len(loaded.classes)
    is_double = any(scaler.is_precise and scaler.offset_ratio > FLOAT32_OFFSET for scaler in loaded.transforms.scalers)
    if is_double:
        log.warning("The input `features` is float64, since float32 would round away the differences in a column.")
    hidden = _scaled(graph, loaded.transforms, np.float64 if is_double else np.float32)
    if not loaded.is_linear:
        hidden = graph.apply("Relu", graph.apply("Gemm", hidden, *loaded.layer("input0")))
    chances = graph.apply(
        "Sigmoid" if decider.multilabel else "Softmax", graph.apply("Gemm", hidden, *loaded.tail), name="probabilities"
    )
    thresholds = np.array(decider.thresholds, np.float32)
    if decider.multilabel:
        graph.apply("Greater", chances, thresholds, name="prediction")
    elif decider.positive is None:
        graph.apply("ArgMax", chances, axis=1, keepdims=0, name="prediction")
    else:
        above = graph.apply("Greater", graph.apply("Gather", chances, np.array(decider.positive), axis=1), thresholds)
        graph.apply("Where", above, np.array([decider.positive]), np.array([1 - decider.positive]), name="prediction")
    value = helper.make_tensor_value_info
    answer = (TensorProto.BOOL, ["nodes", classes]) if decider.multilabel else (TensorProto.INT64, ["nodes"])
    outputs = [value("probabilities", TensorProto.FLOAT, ["nodes", classes]), value("prediction", *answer)]
    inputs = [
        value("features", TensorProto.DOUBLE if is_double else TensorProto.FLOAT, ["nodes", loaded.transforms.width])
    ]
    body = helper.make_graph(graph.nodes, "infomlp", inputs, outputs, graph.constants)
    proto = helper.make_model(
        body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8, producer_name="infomlp"
    )
    metadata = {"classes": loaded.classes, "thresholds": decider.thresholds, "blocks": loaded.description["transforms"]}
    helper.set_model_props(proto, {key: json.dumps(item) for key, item in metadata.items()})
    checker.check_model(proto)
    file.write(proto.SerializeToString(), durable=True)
    return {"out": str(file), "features": loaded.transforms.width, "classes": loaded.classes}
