"""Reads anyone's int8 `.tflite` classifier as a program, or says what in it cannot be compiled."""

import math
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tflite
from numpy.typing import NDArray

from hwnas.architecture import Shape
from hwnas.architecture.blocks import Activation
from hwnas.architecture.graph import Op, OpKind, Padding, Pair, place_windows
from hwnas.backends.fixed_point import exponentials, multipliers, scaled
from hwnas.backends.integer_model import Affine, Weights
from hwnas.backends.program import Numbers, Program, limits_of, numbers_of
from hwnas.backends.tflm.tensors import MAX_PATCH, MAX_SIDE, Tensors, name_of
from hwnas.support.errors import HwnasError, require

MAX_OPERATORS, MAX_MACS = 1000, 2_000_000_000
_ACTIVATIONS: dict[str, Activation | None] = {"NONE": None, "RELU": "relu", "RELU6": "relu6"}
_VIEWS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")
_ADVICE = {
    "QUANTIZE": "Convert it with inference_input_type and inference_output_type set to tf.int8.",
    "SHAPE": "Convert it with a batch size of 1, so that every shape is fixed.",
    "ethos-u": "Compile the file that Vela was given, not the one that it wrote.",
}
_ADVICE["DEQUANTIZE"] = _ADVICE["QUANTIZE"]


class _Operator(NamedTuple):
    name: str
    inputs: list[int]
    output: int
    stored: Any

    def options(self, kind: type) -> Any:
        """The operator's options, or the schema's defaults where it has none."""
        options, table = kind(), self.stored.BuiltinOptions()
        expected = getattr(tflite.BuiltinOptions, kind.__name__)
        require(
            not table or self.stored.BuiltinOptionsType() == expected, "its options are damaged"
        )
        options.Init(*((table.Bytes, table.Pos) if table else (b"\4\0\4\0\4\0\0\0", 4)))
        return options


def read_program(file: bytes) -> Program:
    """Reads a file as a program. An error's message ends a sentence about the file."""
    require(file[4:8] == b"TFL3", "it is not a TFLite file")
    try:
        with np.errstate(all="ignore"):
            return _Reader(file).program()
    except HwnasError:
        raise
    except (struct.error, IndexError, TypeError, ValueError, AttributeError) as error:
        raise HwnasError("it is damaged or cut short") from error


class _Reader:
    def __init__(self, file: bytes) -> None:
        self.model = tflite.Model.GetRootAs(file)
        require(self.model.SubgraphsLength(), "it is damaged: it has no graph")
        self.graph = self.model.Subgraphs(0)
        self.tensors = Tensors(self.model, self.graph)
        self.layers: list[Op] = []
        self.numbers: list[Numbers] = []
        self.known: dict[int, int] = {}  # from the file's tensors to the program's
        self.paddings: dict[int, tuple[int, NDArray[Any]]] = {}  # that a convolution will take over
        self.readers: dict[str, Callable[[_Operator], None]] = {
            "CONV_2D": self.convolution, "DEPTHWISE_CONV_2D": self.convolution,
            "FULLY_CONNECTED": self.dense, "ADD": self.addition, "MAX_POOL_2D": self.pooling,
            "AVERAGE_POOL_2D": self.pooling, "MEAN": self.mean, "PAD": self.pad,
            "SOFTMAX": self.softmax, "RELU": self.relu, "RELU6": self.relu,
            **dict.fromkeys(_VIEWS, self.view),
        }  # fmt: skip

    def program(self) -> Program:
        self.operators = self._operators()
        counts = self.graph.InputsLength(), self.graph.OutputsLength()
        require(
            counts == (1, 1), "it has {} inputs and {} outputs, not one of each".format(*counts)
        )
        first, last = self.graph.Inputs(0), self.graph.Outputs(0)
        self.known[first], start = 0, self.tensors.affine(first)
        for number, operator in enumerate(self.operators):
            try:
                require(operator.output not in self.known, "its output is written twice")
                self.readers[operator.name](operator)
            except HwnasError as error:
                raise HwnasError(f"in operator {number}, {operator.name}, {error}") from None
        require(self.layers, "it computes nothing")
        require(self.known.get(last) == len(self.layers), "its output is not its last result")
        macs = sum(max(layer.macs, layer.shape.elements * layer.taps) for layer in self.layers)
        require(macs <= MAX_MACS, f"it has {macs:,} MACs, and the limit is {MAX_MACS:,}")
        shape, end = self.tensors.shape(first), self.tensors.affine(last)
        return Program(tuple(self.layers), self.numbers, shape, start, end)

    def _operators(self) -> list[_Operator]:
        count = self.graph.OperatorsLength()
        require(count <= MAX_OPERATORS, f"it has {count:,} operators, and the limit is 1,000")
        stored = [self.graph.Operators(i) for i in range(count)]
        names = [self._name(operator.OpcodeIndex()) for operator in stored]
        if unknown := sorted({*names} - self.readers.keys()):
            advice = dict.fromkeys(_ADVICE[name] for name in unknown if name in _ADVICE)
            raise HwnasError(
                f"it uses {', '.join(unknown)}. These are supported: "
                + ", ".join(sorted(self.readers))
                + "".join(f". {line.removesuffix('.')}" for line in advice)
            )
        require(
            all(0 < one.InputsLength() <= 3 and one.OutputsLength() == 1 for one in stored),
            "it is damaged: an operator has the wrong number of inputs or outputs",
        )
        return [
            _Operator(name, one.InputsAsNumpy().tolist(), one.Outputs(0), one)
            for name, one in zip(names, stored, strict=True)
        ]

    def _name(self, index: int) -> str:
        require(index < self.model.OperatorCodesLength(), "it is damaged: an operator has no code")
        code = self.model.OperatorCodes(index)
        name = name_of(
            tflite.BuiltinOperator, max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        )
        return ascii(code.CustomCode()[:40])[2:-1] if name == "CUSTOM" else name

    def _source(self, tensor: int) -> int:
        require(tensor in self.known, "an input is a constant, or has not been computed")
        return self.known[tensor]

    def _emit(
        self,
        operator: _Operator,
        layer: Op,
        weights: Weights | None = None,
        table: NDArray[np.integer] | None = None,
    ) -> None:
        shape = self.tensors.shape(operator.output)
        require(
            layer.shape.elements == shape.elements and min(layer.shape) > 0,
            f"its output is {shape}, but its inputs make it {layer.shape}",
        )
        sides = (*layer.input_shape[:2], *layer.shape[:2], *layer.padding)
        require(max(sides) <= MAX_SIDE, f"a side is longer than {MAX_SIDE:,}")
        inputs = [self.tensors.affine(t) for t in operator.inputs[: len(layer.inputs)]]
        output = self.tensors.affine(operator.output)
        numbers = numbers_of(layer, inputs, output, weights)
        lowest_shift = 0 if layer.kind == "add" else -30
        require(
            numbers.shifts is None or numbers.shifts.min() >= lowest_shift,
            "its output's scale is too small beside its input's",
        )
        self.layers.append(layer)
        self.numbers.append(numbers if table is None else replace(numbers, weights=table))
        self.known[operator.output] = len(self.layers)

    def _plain(self, kind: OpKind, operator: _Operator) -> Op:
        shape = self.tensors.shape(operator.inputs[0])
        return Op(kind, (self._source(operator.inputs[0]),), shape, shape)

    def _windowed(self, layer: Op, options: Any, kernel: Pair, channels: int) -> Op:
        stride = options.StrideH(), options.StrideW()
        require(
            0 < min(*stride, *kernel) <= max(*stride, *kernel) <= MAX_SIDE, "its window is damaged"
        )
        require(math.prod(kernel) <= MAX_PATCH, f"its window is larger than {MAX_PATCH:,}")
        padding: Padding = "same" if options.Padding() == tflite.Padding.SAME else "valid"
        sides, before = place_windows(layer.input_shape[:2], kernel, stride, padding)
        return layer._replace(
            shape=Shape(*sides, channels),
            kernel=kernel,
            stride=stride,
            padding=(*before, 0),
            activation=_activation(options),
        )

    def convolution(self, operator: _Operator) -> None:
        is_depthwise = operator.name == "DEPTHWISE_CONV_2D"
        options = operator.options(
            tflite.DepthwiseConv2DOptions if is_depthwise else tflite.Conv2DOptions
        )
        require(
            options.DilationHFactor() == options.DilationWFactor() == 1, "dilation is not supported"
        )
        weights, bits = self.tensors.weights(operator.inputs, 4, 3 if is_depthwise else 0)
        values = weights.values.transpose((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
        layer, (filters, depth, height, width) = self._plain("conv", operator), values.shape
        channels = layer.input_shape.channels
        if is_depthwise:
            require(
                depth == 1 and filters == channels * options.DepthMultiplier(),
                "its filters do not fit its input",
            )
        else:
            require(depth == channels, "grouped convolutions are not supported")
        layer = self._windowed(layer, options, (height, width), filters)
        layer = layer._replace(
            kind="depthwise" if is_depthwise and channels > 1 else layer.kind, bits=bits
        )
        if operator.inputs[0] in self.paddings:
            source, widths = self.paddings[operator.inputs[0]]
            above, left, _ = np.add(layer.padding, widths[:, 0]).tolist()
            layer = layer._replace(input_shape=self.tensors.shape(source), padding=(above, left, 0))
        self._emit(operator, layer, replace(weights, values=values))

    def dense(self, operator: _Operator) -> None:
        options = operator.options(tflite.FullyConnectedOptions)
        require(not options.WeightsFormat(), "shuffled weights are not supported")
        weights, _ = self.tensors.weights(operator.inputs, 2, 0)
        layer, (outputs, depth) = self._plain("dense", operator), weights.values.shape
        rows, rest = divmod(layer.input_shape.elements, depth)
        require(not rest, "its weights do not fit its input")
        layer = layer._replace(
            kind="dense" if rows == 1 else "conv",
            input_shape=Shape(rows, 1, depth),
            shape=Shape(rows, 1, outputs),
            activation=_activation(options),
        )
        self._emit(operator, layer, weights)

    def addition(self, operator: _Operator) -> None:
        layer, other = self._plain("add", operator), operator.inputs[1]
        inputs = *layer.inputs, self._source(other)
        require(self.tensors.shape(other) == layer.shape, "broadcasting is not supported")
        activation = _activation(operator.options(tflite.AddOptions))
        self._emit(operator, layer._replace(inputs=inputs, activation=activation))

    def pooling(self, operator: _Operator) -> None:
        layer = self._plain("max_pool" if operator.name == "MAX_POOL_2D" else "avg_pool", operator)
        options = operator.options(tflite.Pool2DOptions)
        kernel = options.FilterHeight(), options.FilterWidth()
        self._emit(operator, self._windowed(layer, options, kernel, layer.shape.channels))

    def mean(self, operator: _Operator) -> None:
        sizes = self.tensors.dimensions(operator.inputs[0])
        axes = {int(axis) % len(sizes) for axis in self.tensors.indices(operator.inputs[1]).ravel()}
        averaged = [sizes[axis] for axis in sorted(axes)]
        kept = math.prod(sizes) // math.prod(averaged)
        last = max((axis for axis in axes if sizes[axis] > 1), default=-1)
        require(
            math.prod(sizes[last + 1 :]) == kept, "only a mean over the first axes is supported"
        )
        count, height = math.prod(averaged), max(averaged, default=1)
        shapes = Shape(height, count // height, kept), Shape(1, 1, kept)
        self._emit(operator, Op("global_pool", (self._source(operator.inputs[0]),), *shapes))

    def pad(self, operator: _Operator) -> None:
        layer, (source, sizes) = self._plain("pad", operator), operator.inputs[:2]
        given = self.tensors.indices(sizes).reshape(len(self.tensors.dimensions(source)), 2)
        widths = np.pad(given, ((4 - len(given), 0), (0, 0)))
        require(
            widths.min() >= 0 and not widths[0].any(), "its padding is negative, or of the batch"
        )
        require(
            self.tensors.affine(source).zero_point
            == self.tensors.affine(operator.output).zero_point,
            "its input and output have different zero points",
        )
        shape = Shape(*np.add(layer.shape, (widths := widths[1:]).sum(1)).tolist())
        users = {one.name for one in self.operators if operator.output in one.inputs}
        is_spatial = not widths[2].any() and shape == self.tensors.shape(operator.output)
        is_inner = operator.output != self.graph.Outputs(0)
        if is_spatial and is_inner and users <= {"CONV_2D", "DEPTHWISE_CONV_2D"}:
            self.known[operator.output] = layer.inputs[0]
            self.paddings[operator.output] = source, widths
        else:
            self._emit(operator, layer._replace(shape=shape, padding=tuple(widths[:, 0].tolist())))

    def softmax(self, operator: _Operator) -> None:
        layer, output = self._plain("softmax", operator), self.tensors.affine(operator.output)
        require(output == Affine(1 / 256, -128), "its output's scale is not 1/256 from -128")
        require(layer.shape.channels < 4096, "it has 4,096 classes or more")
        scale = (
            operator.options(tflite.SoftmaxOptions).Beta()
            * self.tensors.affine(operator.inputs[0]).scale
        )
        require(2**-26 < scale < math.inf, "its beta or its input's scale is too small")
        self._emit(operator, layer, table=exponentials(scale).astype(np.int32))

    def relu(self, operator: _Operator) -> None:
        before, after = (self.tensors.affine(t) for t in (operator.inputs[0], operator.output))
        results = np.arange(-128, 128)
        if operator.name == "RELU6":  # TFLite Micro leaves the scale as it is
            results = results.clip(*limits_of("relu6", before))
        else:
            factor = multipliers(
                np.minimum(np.float32(before.scale) / np.float32(after.scale), 256)
            )
            results = scaled(results - before.zero_point, *factor) + after.zero_point
            results = results.clip(*limits_of("relu", after))
        self._emit(operator, self._plain("lookup", operator), table=results.astype(np.int8))

    def view(self, operator: _Operator) -> None:
        before, after = (self.tensors.shape(t) for t in (operator.inputs[0], operator.output))
        require(before.elements == after.elements, f"it makes {before} into {after}")
        self.known[operator.output] = self._source(operator.inputs[0])


def _activation(options: Any) -> Activation | None:
    name = name_of(tflite.ActivationFunctionType, options.FusedActivationFunction())
    require(name in _ACTIVATIONS, f"the activation {name} is not supported")
    return _ACTIVATIONS[name]
