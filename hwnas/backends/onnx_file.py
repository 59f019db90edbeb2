"""The float network as ONNX."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from hwnas.architecture import Shape
from hwnas.architecture.graph import Graph

OPSET, IR_VERSION = 13, 7


def serialize_onnx(
    graph: Graph,
    parameters: Iterable[Mapping[str, Any]],
    offset: float,
    scale: float,
    bounds: tuple[float, float] | None = None,
) -> bytes:
    """An ONNX model from float32 NCHW images in the data's own units to logits, for any batch size.
    `parameters` has the weight and bias of each operation that has them. Values are first clipped
    to `bounds`."""
    layers = iter(parameters)
    constants: dict[str, Any] = {"offset": np.float32(offset), "scale": np.float32(scale)}
    nodes = []
    if bounds:
        constants |= {"low": np.float32(bounds[0]), "high": np.float32(bounds[1])}
        nodes.append(helper.make_node("Clip", ["images", "low", "high"], ["clipped"]))
    nodes += [
        helper.make_node("Sub", ["clipped" if bounds else "images", "offset"], ["centred"]),
        helper.make_node("Div", ["centred", "scale"], ["t0"]),
    ]
    for index, op in enumerate(graph, start=1):
        inputs, output = [f"t{t}" for t in op.inputs], f"t{index}"
        window = {"kernel_shape": [*op.kernel], "strides": [*op.stride]}
        window["pads"] = [*op.padding[:2], *op.overhang]
        translations: dict[str, tuple[str, dict[str, Any]]] = {
            "conv": ("Conv", window),
            "depthwise": ("Conv", {**window, "group": op.shape.channels}),
            "max_pool": ("MaxPool", window),
            "avg_pool": ("AveragePool", window),
            "add": ("Add", {}),
            "global_pool": ("ReduceMean", {"axes": [2, 3], "keepdims": 0}),
            "dense": ("Gemm", {"transB": 1}),
        }
        kind, attributes = translations[op.kind]
        if op.weights:
            for name, parameter in next(layers).items():
                inputs.append(f"{name}{index}")
                constants[inputs[-1]] = parameter
        linear = "logits" if index == len(graph) else f"linear{index}" if op.activation else output
        nodes.append(helper.make_node(kind, inputs, [linear], **attributes))
        if op.activation == "relu6":
            constants |= {"zero": np.float32(0), "six": np.float32(6)}
            nodes.append(helper.make_node("Clip", [linear, "zero", "six"], [output]))
        elif op.activation:
            nodes.append(helper.make_node("Relu", [linear], [output]))
    body = helper.make_graph(
        nodes,
        "hwnas",
        [_declared("images", graph[0].input_shape, is_flat=False)],
        [_declared("logits", graph[-1].shape, graph[-1].is_flat)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        body, opset_imports=opsets, ir_version=IR_VERSION, producer_name="hwnas"
    )
    return bytes(model.SerializeToString())


def _declared(name: str, shape: Shape, is_flat: bool) -> ValueInfoProto:
    sides = () if is_flat else shape[:2]
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", shape.channels, *sides])
