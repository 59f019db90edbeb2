"""The instructions that fill a model's input from a camera's frame, or from floats."""

from hwnas.architecture import Shape

Frame = tuple[int, int]
"""Width, then height."""
LARGEST_SIDE = 8192

# Counted on emulated cores: for each turn of `loader_work` with RGB565 whose high byte is first,
# and then for a float.
_WITH_DIVISION, _WITHOUT = (113, 63, 12, 190), (654, 155, 24, 260)


def is_picture(shape: Shape, is_values: bool = False) -> bool:
    return shape.channels in (1, 3) and not is_values


def loader_work(shape: Shape, frame: Frame) -> tuple[float, float, float]:
    """The turns of the loops of `firmware/pictures.c`, which stretches a whole frame: its outputs,
    the rows that it reads for all its columns, and their pixels."""
    rows = shape.width * (frame[1] if frame[1] >= shape.height else 2 * shape.height)
    return shape.width * shape.height, rows, rows * _span(frame[0], shape.width)


def _span(side: int, outputs: int) -> float:
    """The pixels along one side that make an output pixel, on average."""
    step = max(side / outputs, 1)
    is_centred = side % outputs == 0 and side // outputs % 2 == 1  # the outermost weigh nothing
    return 2 * step - is_centred - (step - is_centred) / outputs


def loader_instructions(
    shape: Shape, frame: Frame | None, core: str, is_values: bool = False
) -> float:
    """With no frame, a picture is taken to arrive at the model's own size."""
    *rates, a_value = _WITHOUT if core == "m0plus" else _WITH_DIVISION
    if not is_picture(shape, is_values):
        return shape.elements * a_value
    work = loader_work(shape, frame or (shape.width, shape.height))
    return sum(count * rate for count, rate in zip(work, rates, strict=True))
