"""TFLite's fixed-point arithmetic, as far as it is done before a model runs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
_ONE = 1 << 31


def multipliers(factors: ArrayLike) -> tuple[Integers, Integers]:
    """For each factor, m and s with factor = m / 2^(31 + s). m has 31 bits, or is 0."""
    fractions, exponents = np.frexp(np.atleast_1d(np.asarray(factors, np.float64)))
    whole = np.floor(fractions * _ONE + 0.5).astype(np.int64)
    is_carried = whole == _ONE
    whole, shifts = whole >> is_carried, -(exponents.astype(np.int64) + is_carried)
    return np.where(shifts > 31, 0, whole), np.where(shifts > 31, 0, shifts)


def scaled(x: Integers, multiplier: ArrayLike, shift: ArrayLike) -> Integers:
    """x * multiplier / 2^(31 + shift), rounded twice as the kernels do: half up after the product,
    and half away from zero after the shift."""
    shift = np.asarray(shift)
    if (shift < 0).any():
        x, shift = (x << np.maximum(-shift, 0)).astype(np.int32), np.maximum(shift, 0)
    product = _times(x, multiplier)
    if shift.any():
        product += (1 << shift >> 1) - ((product < 0) & (shift > 0))
    return np.right_shift(product, shift, out=product)  # type: ignore[no-any-return]


def exponentials(scale: float) -> Integers:
    """A softmax's exp(-scale * distance) with 31 fractional bits, for each distance up to 255."""
    [multiplier], [shift] = multipliers(min(scale * 2**26, _ONE - 1))
    distances = np.arange(256)
    is_near = distances <= (31 << 26) >> -shift
    x = _times(-distances * is_near << -shift, multiplier)  # 26 fractional bits
    # A polynomial around -1/8 covers the last quarter, and each higher bit is a constant factor.
    quarter = (x & (1 << 24) - 1) - (1 << 24)
    t = (quarter << 5) + (1 << 28)
    square = _times(t, t)
    terms = _times(_halved(_times(square, square), 2) + _times(square, t), round(_ONE / 3))
    result = _times(t + _halved(terms + square, 1), _exp(1 / 8)) + _exp(1 / 8)
    for bit in range(24, 31):
        result = np.where(quarter - x >> bit & 1, _times(result, _exp(2 ** (bit - 26))), result)
    return np.where(x == 0, _ONE - 1, result) * is_near  # type: ignore[no-any-return]


def softmax(x: Integers, table: Integers) -> Integers:
    """TFLite's softmax over the last axis, in 256ths."""
    powers = table[x.max(-1, keepdims=True) - x]
    total = _halved(powers, 12).sum(-1, keepdims=True)
    bits = np.frexp(total)[1].astype(np.int64)
    half = total << 32 - bits >> 1
    share = round(48 / 17 * 2**29) + _times(half, -round(32 / 17 * 2**29))
    for _ in range(3):  # Newton's steps towards 1 / half
        share += 4 * _times(share, (1 << 29) - _times(half, share))
    return _halved(_times(powers, np.minimum(2 * share, _ONE - 1)), bits + 3)


def _times(a: Integers, b: ArrayLike) -> Integers:
    product: Integers = np.multiply(a, b, dtype=np.int64)
    product += 1 << 30
    product >>= 31
    return product


def _halved(x: Integers, times: int | Integers) -> Integers:
    return np.asarray(x + (1 << times - 1) - (x < 0) >> times)


def _exp(negated: float) -> int:
    return round(float(np.exp(-negated)) * _ONE)
