"""`export`: a model as ONNX, with its numeric scaling inside."""

import json
from typing import Any

import numpy as np

from ...storage.location import PathLike
from ...storage.manifest import Json
from ..outputs import new_file
from ..transforms import spans
from .model import Model, load_model

OPSET = 17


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


def _scaled(graph: _Graph, model: Model) -> str:
    transforms, parts = model.transforms, []
    standard = graph.apply("Div", graph.apply("Sub", "features", transforms.mean), transforms.deviation)
    for block, span in zip(transforms.blocks, spans(transforms.blocks)):
        part = graph.apply("Slice", standard, np.array([span.start]), np.array([span.stop]), np.array([1]))
        if block.scale == "l2":
            length = graph.apply("Max", graph.apply("ReduceL2", part, axes=[1]), np.array([1e-30], np.float32))
            part = graph.apply("Div", part, length)
        parts.append(part)
    return graph.apply("Concat", *parts, axis=1)


def export(model: PathLike | Model, out: PathLike, *, overwrite: bool = False) -> Json:
    """Write an ONNX file from unscaled `features` to `probabilities` and `prediction`. Returns its metadata."""
    from onnx import TensorProto, checker, helper

    loaded, file = load_model(model), new_file(out, overwrite, ".onnx")
    loaded.require_raw_input()
    graph, decider, classes = _Graph(), loaded.decider, len(loaded.classes)
    hidden = _scaled(graph, loaded)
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
    inputs = [value("features", TensorProto.FLOAT, ["nodes", loaded.transforms.width])]
    body = helper.make_graph(graph.nodes, "infomlp", inputs, outputs, graph.constants)
    proto = helper.make_model(
        body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8, producer_name="infomlp"
    )
    metadata = {"classes": loaded.classes, "thresholds": decider.thresholds, "blocks": loaded.description["transforms"]}
    helper.set_model_props(proto, {key: json.dumps(item) for key, item in metadata.items()})
    checker.check_model(proto)
    file.write(proto.SerializeToString(), durable=True)
    return {"out": str(file), "features": loaded.transforms.width, "classes": loaded.classes}
