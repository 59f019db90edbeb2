"""Writes the TFLite flatbuffer: NHWC, int8 throughout, one operator for each of the graph's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from numpy.typing import NDArray

from hwnas.architecture.graph import Graph, Op, OpKind
from hwnas.backends.integer_model import Affine, IntegerModel, Weights

ALIGNMENT = 16
_SCHEMA_VERSION = 3
_INT32, _INT8, _INT4 = 2, 9, 17
_SAME = 0


class Operator(NamedTuple):
    """A builtin operator's numbers in the schema, and its name in TFLM's resolver."""

    code: int
    version: int
    options: int
    name: str


OPERATORS: dict[OpKind, Operator] = {
    "add": Operator(0, 2, 11, "Add"),
    "avg_pool": Operator(1, 2, 5, "AveragePool2D"),
    "conv": Operator(3, 3, 1, "Conv2D"),
    "depthwise": Operator(4, 3, 2, "DepthwiseConv2D"),
    "dense": Operator(9, 4, 8, "FullyConnected"),
    "max_pool": Operator(17, 2, 5, "MaxPool2D"),
    # Unlike average pooling, MEAN has its own output scale, so small means keep their precision.
    "global_pool": Operator(40, 2, 27, "Mean"),
}


def kinds_used(graph: Graph) -> list[OpKind]:
    return sorted({op.kind for op in graph})


def estimated_bytes(graph: Graph) -> int:
    """Never below the file's size, and a hundred times faster than writing it."""
    weighted = [op for op in graph if op.weights]
    widths = [op.shape.channels for op in weighted if op.kind != "dense"]  # that has one scale
    biases = sum(4 * op.shape.channels for op in weighted)
    weights = sum(-(-op.weights * op.bits // 8) for op in weighted)
    structure = 700 + 150 * len(graph) + 165 * len(weighted)
    return structure + weights + biases + 8 * sum(widths) + 8 * sum(set(widths))


def serialize(model: IntegerModel) -> bytes:
    """The size depends on the graph alone."""
    graph, file = model.graph, _Writer()
    file.activation((1, *graph[0].input_shape), model.tensors[0], "input")
    for op, affine in zip(graph, model.tensors[1:], strict=True):
        shape = (op.shape.channels,) if op.is_flat else op.shape
        file.activation((1, *shape), affine, "logits" if op is graph[-1] else None)
    kinds, operators = kinds_used(graph), []
    for index, op in enumerate(graph):
        inputs = list(op.inputs)
        if op.weights:
            inputs += file.parameters(op, model.weights[index], model.tensors[op.inputs[0]].scale)
        elif op.kind == "global_pool":
            inputs.append(file.constant(np.array([1, 2], np.int32), (2,), _INT32))
        operator = file.table(
            ("Uint32", kinds.index(op.kind)),
            file.integers(inputs),
            file.integers([index + 1]),
            ("Uint8", OPERATORS[op.kind].options),
            file.table(*_options(op)),
        )
        operators.append(operator)
    return file.finish(operators, [OPERATORS[kind] for kind in kinds])


Field = int | tuple[str, int] | None
"""A table's field, in the schema's order: an offset, a typed scalar, or nothing."""


def _options(op: Op) -> list[Field]:
    relu = "Int8", int(op.relu)
    window: list[Field] = [("Int8", _SAME), ("Int32", op.stride), ("Int32", op.steps[0])]
    match op.kind:
        case "conv":
            return [*window, relu]
        case "depthwise":
            return [*window, ("Int32", 1), relu]  # the depth multiplier
        case "max_pool" | "avg_pool":
            return [*window, ("Int32", op.kernel), ("Int32", op.kernel)]
        case "add":
            return [relu]
        case "dense" | "global_pool":
            return []


class _Writer:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder(1 << 16)
        self._tensors: list[int] = []
        self._buffers = [self.table()]  # the schema reserves the first as "no data"
        self._zeros: dict[int, int] = {}

    def table(self, *fields: Field) -> int:
        self._builder.StartObject(len(fields))
        for slot, field in enumerate(fields):
            if isinstance(field, tuple):
                getattr(self._builder, f"Prepend{field[0]}Slot")(slot, field[1], 0)
            elif field is not None:
                self._builder.PrependUOffsetTRelativeSlot(slot, field, 0)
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
        quantization = self.table(
            None, None, scale, self.vector(np.array([affine.zero_point], "i8"))
        )
        label = self._builder.CreateString(name) if name else None
        tensor = self.table(self.integers(shape), ("Int8", _INT8), None, label, quantization)
        self._tensors.append(tensor)

    def parameters(self, op: Op, weights: Weights, input_scale: float) -> list[int]:
        order = {"conv": (0, 2, 3, 1), "depthwise": (1, 2, 3, 0), "dense": (0, 1)}[op.kind]
        values = weights.values.transpose(order)
        scales = weights.scales[:1] if op.kind == "dense" else weights.scales
        data = values.ravel()
        if op.bits == 4:  # two to a byte, the first in the low half
            halves = np.pad(data, (0, len(data) % 2)).view(np.uint8) & 15
            data = halves[::2] | halves[1::2] << 4
        kind, axis = _INT4 if op.bits == 4 else _INT8, order.index(0)
        bias_scales = self._symmetric(scales * np.float32(input_scale), 0)
        return [
            self.constant(data, values.shape, kind, self._symmetric(scales, axis)),
            self.constant(weights.bias, weights.bias.shape, _INT32, bias_scales),
        ]

    def constant(
        self, data: NDArray[Any], shape: Sequence[int], kind: int, quantization: int | None = None
    ) -> int:
        self._builder.Prep(ALIGNMENT, data.nbytes)
        self._buffers.append(self.table(self.vector(np.frombuffer(data.tobytes(), np.uint8))))
        buffer = "Uint32", len(self._buffers) - 1
        self._tensors.append(
            self.table(self.integers(shape), ("Int8", kind), buffer, None, quantization)
        )
        return len(self._tensors) - 1

    def _symmetric(self, scales: NDArray[np.float32], axis: int) -> int:
        # Zero points take eight bytes a channel, so tensors of one width share one vector of them.
        if len(scales) not in self._zeros:
            self._zeros[len(scales)] = self.vector(np.zeros(len(scales), np.int64))
        zeros = self._zeros[len(scales)]
        return self.table(None, None, self.vector(scales), zeros, None, None, ("Int32", axis))

    def finish(self, operators: Sequence[int], used: Sequence[Operator]) -> bytes:
        ends = self.integers([0]), self.integers([len(operators)])
        subgraph = self.table(self.tables(self._tensors), *ends, self.tables(operators))
        codes = [
            self.table(("Int8", code), None, ("Int32", version), ("Int32", code))
            for code, version, _, _ in used
        ]
        model = self.table(
            ("Uint32", _SCHEMA_VERSION),
            self.tables(codes),
            self.tables([subgraph]),
            self._builder.CreateString("hwnas"),
            self.tables(self._buffers),
        )
        self._builder.Finish(model, b"TFL3")
        return bytes(self._builder.Output())
