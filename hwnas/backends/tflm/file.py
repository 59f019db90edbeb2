"""Writes the TFLite flatbuffer: NHWC, int8 throughout, one operator for each of the graph's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite
from numpy.typing import NDArray
from tflite import TensorType

from hwnas.architecture import Shape
from hwnas.architecture.graph import Graph, Op, OpKind, place_windows
from hwnas.backends.integer_model import Affine, IntegerModel, Weights

ALIGNMENT = 16
_SCHEMA_VERSION = 3


class Operator(NamedTuple):
    """A builtin operator's names in the schema, and its `name` in TFLM's resolver."""

    builtin: str
    version: int
    options: str
    name: str


OPERATORS: dict[OpKind, Operator] = {
    "add": Operator("ADD", 2, "AddOptions", "Add"),
    "avg_pool": Operator("AVERAGE_POOL_2D", 2, "Pool2DOptions", "AveragePool2D"),
    "conv": Operator("CONV_2D", 3, "Conv2DOptions", "Conv2D"),
    "depthwise": Operator("DEPTHWISE_CONV_2D", 3, "DepthwiseConv2DOptions", "DepthwiseConv2D"),
    "dense": Operator("FULLY_CONNECTED", 4, "FullyConnectedOptions", "FullyConnected"),
    "max_pool": Operator("MAX_POOL_2D", 2, "Pool2DOptions", "MaxPool2D"),
    # Unlike average pooling, MEAN has its own output scale, so small means keep their precision.
    "global_pool": Operator("MEAN", 2, "ReducerOptions", "Mean"),
    "pad": Operator("PAD", 2, "PadOptions", "Pad"),
}


def with_pads(graph: Graph) -> Graph:
    """The graph as TFLite runs it. Its convolutions pad as SAME or not at all, so any other padding
    becomes an operation of its own, with a buffer of its own."""
    if not any(map(_needs_pad, graph)):
        return graph
    ops: list[Op] = []
    renumbered = [0]
    for op in graph:
        op = op._replace(inputs=tuple(renumbered[tensor] for tensor in op.inputs))
        if _needs_pad(op):
            padded = Shape(*np.sum([op.input_shape, op.padding, (*op.overhang, 0)], 0).tolist())
            ops.append(Op("pad", op.inputs, op.input_shape, padded, padding=op.padding))
            op = op._replace(inputs=(len(ops),), input_shape=padded, padding=(0, 0, 0))
        ops.append(op)
        renumbered.append(len(ops))
    return tuple(ops)


def _needs_pad(op: Op) -> bool:
    return op.is_padded and op.kind != "pad" and not _is_same(op)


def _is_same(op: Op) -> bool:
    same = place_windows(op.input_shape[:2], op.kernel, op.stride, "same")
    return same == (op.shape[:2], op.padding[:2])


def kinds_used(graph: Graph) -> list[OpKind]:
    return sorted({op.kind for op in with_pads(graph)})


def estimated_bytes(graph: Graph) -> int:
    """An upper bound on the file's size, a hundred times faster than writing the file."""
    weighted, pads = [op for op in graph if op.weights], sum(map(_needs_pad, graph))
    widths = [op.shape.channels for op in weighted if op.kind != "dense"]  # that has one scale
    biases = sum(4 * op.shape.channels for op in weighted)
    weights = sum(-(-op.weights * op.bits // 8) for op in weighted)
    structure = 700 + 150 * len(graph) + 165 * len(weighted) + 280 * pads
    return structure + weights + biases + 8 * sum(widths) + 8 * sum(set(widths))


def serialize(model: IntegerModel) -> bytes:
    """The file's bytes. Their number depends on the graph alone."""
    graph, file = with_pads(model.graph), _Writer()
    ranges, weights = iter(model.tensors), (model.weights[i] for i in sorted(model.weights))
    tensors = [next(ranges)]
    file.activation((1, *graph[0].input_shape), tensors[0], "input")
    for op in graph:
        tensors.append(tensors[op.inputs[0]] if op.kind == "pad" else next(ranges))
        shape = (op.shape.channels,) if op.is_flat else op.shape
        file.activation((1, *shape), tensors[-1], "logits" if op is graph[-1] else None)
    kinds, operators = kinds_used(graph), []
    for index, op in enumerate(graph):
        inputs, options = list(op.inputs), OPERATORS[op.kind].options
        if op.weights:
            inputs += file.parameters(op, next(weights), tensors[op.inputs[0]].scale)
        elif op.kind == "global_pool":
            inputs.append(file.indices([1, 2]))
        elif op.kind == "pad":
            inputs.append(file.indices([(0, 0), *zip(op.padding, (*op.overhang, 0), strict=True)]))
        operator = file.table(
            "Operator",
            OpcodeIndex=kinds.index(op.kind),
            Inputs=file.integers(inputs),
            Outputs=file.integers([index + 1]),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, options),
            BuiltinOptions=file.table(options, **_options(op)),
        )
        operators.append(operator)
    return file.finish(operators, [OPERATORS[kind] for kind in kinds])


def _options(op: Op) -> dict[str, int]:
    options = {}
    if op.is_pooling or op.kind in ("conv", "depthwise"):
        options["Padding"] = tflite.Padding.SAME if _is_same(op) else tflite.Padding.VALID
        options |= {"StrideW": op.stride[1], "StrideH": op.stride[0]}
    if op.is_pooling:
        options |= {"FilterWidth": op.kernel[1], "FilterHeight": op.kernel[0]}
    if op.kind == "depthwise":
        options["DepthMultiplier"] = 1
    if op.activation:
        activation = getattr(tflite.ActivationFunctionType, op.activation.upper())
        options["FusedActivationFunction"] = activation
    return options


class _Writer:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder(1 << 16)
        self._tensors: list[int] = []
        self._buffers = [self.table("Buffer")]  # the schema reserves the first as "no data"
        self._zeros: dict[int, int] = {}

    def table(self, kind: str, **fields: int | None) -> int:
        """One of the schema's tables, from scalars and offsets under the schema's names."""
        getattr(tflite, f"{kind}Start")(self._builder)
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{name}")(self._builder, value)
        return int(self._builder.EndObject())

    def vector(self, values: NDArray[Any]) -> int:
        return int(self._builder.CreateNumpyVector(values))

    def integers(self, values: Sequence[int]) -> int:
        return self.vector(np.array(values, np.int32))

    def tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def activation(self, shape: Sequence[int], affine: Affine, name: str | None) -> None:
        scale = self.vector(np.array([affine.scale], np.float32))
        zero = self.vector(np.array([affine.zero_point], np.int64))
        quantization = self.table("QuantizationParameters", Scale=scale, ZeroPoint=zero)
        label = self._builder.CreateString(name) if name else None
        self._tensor(shape, Type=TensorType.INT8, Name=label, Quantization=quantization)

    def parameters(self, op: Op, weights: Weights, input_scale: float) -> list[int]:
        order = {"conv": (0, 2, 3, 1), "depthwise": (1, 2, 3, 0), "dense": (0, 1)}[op.kind]
        values = weights.values.transpose(order)
        scales = weights.scales[:1] if op.kind == "dense" else weights.scales
        data, kind = values.ravel(), TensorType.INT8
        if op.bits == 4:  # two to a byte, the first in the low half
            halves = np.pad(data, (0, len(data) % 2)).view(np.uint8) & 15
            data, kind = halves[::2] | halves[1::2] << 4, TensorType.INT4
        bias_scales = self._symmetric(scales * np.float32(input_scale), 0)
        return [
            self._constant(data, values.shape, kind, self._symmetric(scales, order.index(0))),
            self._constant(weights.bias, weights.bias.shape, TensorType.INT32, bias_scales),
        ]

    def indices(self, values: Sequence[Any]) -> int:
        return self._constant(np.array(values, np.int32), np.shape(values), TensorType.INT32)

    def _constant(
        self, data: NDArray[Any], shape: Sequence[int], kind: int, quantization: int | None = None
    ) -> int:
        self._builder.Prep(ALIGNMENT, data.nbytes)
        content = self.vector(np.frombuffer(data.tobytes(), np.uint8))
        self._buffers.append(self.table("Buffer", Data=content))
        return self._tensor(
            shape, Type=kind, Buffer=len(self._buffers) - 1, Quantization=quantization
        )

    def _tensor(self, shape: Sequence[int], **fields: int | None) -> int:
        self._tensors.append(self.table("Tensor", Shape=self.integers(shape), **fields))
        return len(self._tensors) - 1

    def _symmetric(self, scales: NDArray[np.float32], axis: int) -> int:
        # Zero points take eight bytes a channel, so tensors of one width share one vector of them.
        if len(scales) not in self._zeros:
            self._zeros[len(scales)] = self.vector(np.zeros(len(scales), np.int64))
        fields = {"Scale": self.vector(scales), "ZeroPoint": self._zeros[len(scales)]}
        return self.table("QuantizationParameters", **fields, QuantizedDimension=axis)

    def finish(self, operators: Sequence[int], used: Sequence[Operator]) -> bytes:
        ends = {"Inputs": self.integers([0]), "Outputs": self.integers([len(operators)])}
        subgraph = self.table(
            "SubGraph", Tensors=self.tables(self._tensors), **ends, Operators=self.tables(operators)
        )
        codes = []
        for operator in used:
            code = getattr(tflite.BuiltinOperator, operator.builtin)
            fields = {"DeprecatedBuiltinCode": code, "Version": operator.version}
            codes.append(self.table("OperatorCode", **fields, BuiltinCode=code))
        model = self.table(
            "Model",
            Version=_SCHEMA_VERSION,
            OperatorCodes=self.tables(codes),
            Subgraphs=self.tables([subgraph]),
            Description=self._builder.CreateString("hwnas"),
            Buffers=self.tables(self._buffers),
        )
        self._builder.Finish(model, b"TFL3")
        return bytes(self._builder.Output())
