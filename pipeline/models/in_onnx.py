"""A model as an ONNX graph: its scaling, its network and its decision."""

import json
from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, checker, helper, numpy_helper

from ..nodes.targets import TargetScale
from ..nodes.transforms import Scaler, Transforms
from .architecture import NORM_EPSILON
from .metrics import Decider
from .model import Model

OPSET = 17  # the first with LayerNormalization
IR_VERSION = 8  # the one that came with that opset, so that older runtimes load the file
SHORTEST_ROW = 1e-30  # in place of a zero row's length, so that it stays zero


class InOnnx:
    """Collects a graph's nodes. A value is known by its name."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def _named(self, value: str | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def apply(self, operation: str, *inputs: str | np.ndarray, name: str = "", **attributes: float | list[int]) -> str:
        output = name or f"value{len(self.nodes)}"
        node = helper.make_node(operation, [self._named(value) for value in inputs], [output])
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return output

    def linear(self, layer: str, values: str) -> str:
        return self.apply("Gemm", values, *self.model.layer(layer))

    def side_by_side(self, parts: Sequence[str]) -> str:
        return self.apply("Concat", *parts, axis=1)

    def normalise(self, layer: str, values: str) -> str:
        return self.apply("LayerNormalization", values, *self.model.layer(layer), epsilon=NORM_EPSILON)

    def activate(self, values: str) -> str:
        return self.apply("Relu", values)

    def add(self, first: str, second: str) -> str:
        return self.apply("Add", first, second)

    def diffuse(self, values: str) -> str:
        raise NotImplementedError("A model that needs the graph is refused before it gets here.")


def _scaled_block(graph: InOnnx, values: str, scaler: Scaler, dtype: type) -> str:
    """The steps of `Scaler`, on an input of `dtype`. The result is float32."""
    block = scaler.block
    if block.median:
        values = graph.apply("Where", graph.apply("IsNaN", values), np.array(block.median, dtype), values)
    mean = np.array(block.mean or np.zeros(block.width))
    deviation = np.array(block.deviation or np.ones(block.width))

    # Whichever step comes first for a column takes its offset away, in the input's precision.
    offset = mean.copy()
    unit = deviation.copy()
    is_logged = np.zeros(block.width, bool)
    for feature, log_origin, log_unit in scaler.logs:
        offset[feature] = log_origin
        unit[feature] = log_unit
        is_logged[feature] = True
    values = graph.apply("Div", graph.apply("Sub", values, offset.astype(dtype)), unit.astype(dtype))
    values = graph.apply("Cast", values, to=TensorProto.FLOAT)

    if block.logs:
        centred = graph.apply("Sub", graph.apply("Asinh", values), mean.astype(np.float32))
        values = graph.apply("Where", is_logged, graph.apply("Div", centred, deviation.astype(np.float32)), values)
    if block.limit:
        limit = np.array(block.limit, np.float32)
        values = graph.apply("Min", graph.apply("Max", values, -limit), limit)
    if block.scale == "l2":
        counted = graph.apply("Mul", values, scaler.in_unit_row.astype(np.float32))
        length = graph.apply("Max", graph.apply("ReduceL2", counted, axes=[1]), np.array([SHORTEST_ROW], np.float32))
        values = graph.apply("Where", scaler.in_unit_row, graph.apply("Div", values, length), values)
    return values


def _scaled(graph: InOnnx, transforms: Transforms, dtype: type) -> str:
    parts = []
    for scaler, span in zip(transforms.scalers, transforms.spans):
        part = graph.apply("Slice", "features", np.array([span.start]), np.array([span.stop]), np.array([1]))
        parts.append(_scaled_block(graph, part, scaler, dtype))
    return graph.side_by_side(parts)


def _decide(graph: InOnnx, logits: str, decider: Decider) -> None:
    """Add the outputs `probabilities` and `prediction`, as `Decider` makes them."""
    chances = graph.apply("Sigmoid" if decider.multilabel else "Softmax", logits, name="probabilities")
    thresholds = np.array(decider.thresholds, np.float32)
    if decider.multilabel:
        graph.apply("Greater", chances, thresholds, name="prediction")
    elif decider.positive is None:
        graph.apply("ArgMax", chances, axis=1, keepdims=0, name="prediction")
    else:
        positive = graph.apply("Gather", chances, np.array(decider.positive), axis=1)
        is_above = graph.apply("Greater", positive, thresholds)
        graph.apply(
            "Where", is_above, np.array([decider.positive]), np.array([1 - decider.positive]), name="prediction"
        )


def _estimate(graph: InOnnx, logits: str, target: TargetScale) -> None:
    """Add the output `prediction`, as `TargetScale` makes it. Runtimes have Sinh in float32 alone."""
    steps = graph.apply("Squeeze", logits, np.array([1]))
    if target.is_logarithmic:
        stretched = graph.apply("Mul", steps, np.array(target.stretch, np.float32))
        steps = graph.apply("Sinh", graph.apply("Add", stretched, np.array(target.shift, np.float32)))
    steps = graph.apply("Cast", steps, to=TensorProto.DOUBLE)
    values = graph.apply("Add", graph.apply("Mul", steps, np.array(target.unit)), np.array(target.origin))
    if target.is_logarithmic:
        values = graph.apply("Min", graph.apply("Max", values, np.array(target.lowest)), np.array(target.highest))
    graph.apply("Identity", values, name="prediction")


def _outputs(model: Model) -> list[ValueInfoProto]:
    declare = helper.make_tensor_value_info
    if model.target:
        return [declare("prediction", TensorProto.DOUBLE, ["nodes"])]
    probabilities = declare("probabilities", TensorProto.FLOAT, ["nodes", len(model.classes)])
    if model.decider.multilabel:
        return [probabilities, declare("prediction", TensorProto.BOOL, ["nodes", len(model.classes)])]
    return [probabilities, declare("prediction", TensorProto.INT64, ["nodes"])]


def to_onnx(model: Model, dtype: type) -> ModelProto:
    """`dtype` is that of the input, `features`."""
    graph = InOnnx(model)
    hidden = model.architecture.hidden(graph, [_scaled(graph, model.transforms, dtype)])
    logits = graph.apply("Gemm", hidden, *model.tail)
    if model.target:
        _estimate(graph, logits, model.target)
    else:
        _decide(graph, logits, model.decider)

    input_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    features = helper.make_tensor_value_info("features", input_type, ["nodes", model.transforms.width])
    body = helper.make_graph(graph.nodes, "infomlp", [features], _outputs(model), graph.constants)

    opsets = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="infomlp")
    metadata: dict[str, object] = {"blocks": model.description["transforms"]}
    if not model.target:
        metadata |= {"classes": model.classes, "thresholds": model.decider.thresholds}
    helper.set_model_props(proto, {key: json.dumps(item) for key, item in metadata.items()})
    checker.check_model(proto)
    return proto
