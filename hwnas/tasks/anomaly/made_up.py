"""Made-up faults, which stand in for real ones while a network trains and candidates are ranked.
They act on normalized NCHW batches."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hwnas.data.dataset import Dataset, Examples
from hwnas.data.spill import gathered
from hwnas.support.seeding import generator

LEVEL, REACH = 1 / 32, 4.0  # of a sensor's normalized input
WHITE = 2.0  # of a picture's
BANDS_FROM = 16  # features. So many are neighbours in a spectrum, which move alike


class _Draws:
    """Random values, one for each example of a batch, which broadcast over the rest of it."""

    def __init__(self, batch: Tensor, rng: np.random.Generator) -> None:
        self._batch, self._rng = batch, rng
        self._shape = len(batch), *[1] * (batch.ndim - 1)

    def share(self) -> Tensor:
        return torch.from_numpy(self._rng.random(self._shape, np.float32)).to(self._batch)

    def between(self, low: float, high: float) -> Tensor:
        """Evenly on a log scale."""
        return torch.pow(high / low, self.share()) * low

    def sign(self, rising: float = 0.5) -> Tensor:
        return (rising - self.share()).sign()

    def noise(self, *sides: int) -> Tensor:
        values = self._rng.standard_normal((len(self._batch), *sides), np.float32)
        return torch.from_numpy(values).to(self._batch)

    def places(self, count: int) -> Tensor:
        return torch.arange(count).to(self._batch)


def with_faults(images: Tensor, is_grid: bool, rng: np.random.Generator) -> Tensor:
    """A copy in which every second example, from the second on, has a fault."""
    changed, chosen = images.clone(), images[1::2]
    if is_grid and len(chosen):
        changed[1::2] = _blotted(chosen, _Draws(chosen, rng))
    elif len(chosen):
        changed[1::2] = _disturbed(chosen.flatten(1, 2), rng).reshape(chosen.shape)
    return changed


def half_faulty(examples: Examples, dataset: Dataset, is_grid: bool) -> Examples:
    """The examples with a fault in every second one, which their targets mark."""
    rng, dtype = generator(0, "made-up faults"), examples.source.dtype
    faulty, offset, scale = np.arange(len(examples)) % 2 == 1, dataset.offset, dataset.scale

    def changed(start: int) -> np.ndarray:
        stored = torch.from_numpy(examples.images(slice(start, start + 64))).float()
        values = with_faults((stored.permute(0, 3, 1, 2) - offset) / scale, is_grid, rng)
        found = (values * scale + offset).permute(0, 2, 3, 1).numpy()
        if dtype.kind != "f":
            found = found.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        return found.astype(dtype)

    images = gathered(map(changed, range(0, len(examples), 64)), examples.shape, dtype.type)
    return replace(examples.holding(images), targets=faulty.astype(np.int64))


def _blotted(pictures: Tensor, draw: _Draws) -> Tensor:
    """Each with a bent ellipse, from a thin line to a patch, that is darker, lighter, tinted or
    taken from another picture."""
    _, channels, height, width = pictures.shape
    down = draw.places(height)[:, None] / height - draw.share()
    across = draw.places(width) / width - draw.share()
    angle, length = math.pi * draw.share(), draw.between(0.015, 0.4)
    breadth = (length * draw.between(0.05, 1)).clamp_min(0.6 / min(height, width))
    along = down * angle.cos() + across * angle.sin()
    aside = across * angle.cos() - down * angle.sin() + (draw.share() - 0.5) * along**2 / length
    mask = (2 - 2 * torch.hypot(along / length.maximum(breadth), aside / breadth)).clamp(0, 1)
    shaded = pictures * draw.between(1.3, 3) ** draw.sign(rising=0.3)
    tinted = pictures + draw.noise(channels, 1, 1).sign() * draw.between(0.15, 1)
    pasted = pictures.roll((1, height // 3, width // 4), (0, 2, 3))
    kind = draw.share()
    blots = torch.where(kind < 0.55, shaded, torch.where(kind < 0.7, tinted, pasted))
    ends = min(0.0, float(pictures.min())), max(WHITE, float(pictures.max()))
    return pictures.lerp(blots.clamp(*ends), mask)


def _disturbed(signals: Tensor, rng: np.random.Generator) -> Tensor:
    """Signals by example, feature and step, each with one of the disturbances."""
    kinds, changed = rng.integers(len(_DISTURBANCES), size=len(signals)), signals.clone()
    for kind in np.unique(kinds):
        rows = torch.from_numpy(np.flatnonzero(kinds == kind))
        changed[rows] += _DISTURBANCES[kind](_Signals(signals[rows], rng))
    reach = max(REACH, float(signals.abs().max()))
    return changed.clamp(-reach, reach)


class _Signals(_Draws):
    """Each method gives a change. Most act on some neighbouring features, in proportion to their
    own spread, so that a quiet mode gets faults as faint as itself."""

    def __init__(self, signals: Tensor, rng: np.random.Generator) -> None:
        super().__init__(signals, rng)
        _, self._features, self._steps = signals.shape
        self._varying = signals - signals.mean(2, keepdim=True)
        self._spread = self._varying.square().mean(2, keepdim=True).sqrt() + LEVEL
        apart = self.places(self._features)[:, None] + 0.5 - self._features * self.share()
        self._some = apart.abs() <= 0.5 * self.between(1, 2 * self._features)
        signs = self.noise(self._features, 1).sign()
        self._unit = (
            self._some * self._spread * (signs if signs.shape[1] < BANDS_FROM else self.sign())
        )

    def offset(self) -> Tensor:
        return (self._unit * self.between(0.3, 4)).expand_as(self._batch)

    def strength(self) -> Tensor:
        return self._some * self._varying * (self.between(1.25, 3) ** self.sign() - 1)

    def tone(self) -> Tensor:
        turns = (self.between(1 / self._steps, 1) * self.share()).sqrt() / 2
        phases = math.tau * (turns * self.places(self._steps) + self.share())
        return self._unit * self.between(0.4, 3) * phases.sin()

    def resonance(self) -> Tensor:
        gains = self.between(2, 6) ** (self.sign() * self._band()) - 1
        return self._some * self._filtered(self._varying, gains)

    def hiss(self) -> Tensor:
        noise = self._filtered(self.noise(self._features, self._steps), self._band())
        noise = noise / noise.square().mean(2, keepdim=True).sqrt().clamp_min(1e-6)
        return self._unit * self.between(0.4, 2) * noise

    def knock(self) -> Tensor:
        apart = (self.places(self._steps) - (self._steps - 1) * self.share()).abs()
        during = apart <= self.between(0.5, max(0.5, self._steps / 6))
        course = torch.where(self.sign() > 0, 1.0, self.noise(1, self._steps))
        return self._unit * self.between(2, 8) * during * course

    def speed(self) -> Tensor:
        """A faster signal turns back at the window's end."""
        last = self._steps - 1
        places = self.places(self._steps) * self.between(1.1, 1.6) ** self.sign()
        places = (last - (places - last).abs()).round().long().clamp(0, last)
        return self._batch.gather(2, places.expand_as(self._batch)) - self._batch

    def upset(self) -> Tensor:
        """Another level and strength for every feature, so that a network also describes inputs
        that lie far from all normal ones."""
        levels = self.noise(self._features, 1) * self.between(0.1, 2.5)
        return levels + self._varying * (0.6 * self.noise(self._features, 1)).expm1()

    def _band(self) -> Tensor:
        frequencies = self.places(self._steps // 2 + 1) * 2 / self._steps
        return (-((frequencies - self.share() ** 2) / self.between(0.05, 0.4)).square()).exp()

    def _filtered(self, signals: Tensor, gains: Tensor) -> Tensor:
        filtered: Tensor = torch.fft.irfft(torch.fft.rfft(signals) * gains, self._steps)
        return filtered


_DISTURBANCES: tuple[Callable[[_Signals], Tensor], ...] = (
    _Signals.offset, _Signals.strength, _Signals.tone, _Signals.resonance, _Signals.hiss,
    _Signals.knock, _Signals.speed, *[_Signals.upset] * 3,
)  # fmt: skip
