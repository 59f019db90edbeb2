"""How a device turns a window of samples into a network's input."""

from dataclasses import dataclass

from hwnas.architecture.shapes import Shape


@dataclass(frozen=True)
class FrontEnd:
    """Turns a window of samples into features. With `bands`, each `frame` of samples becomes that
    many log-mel levels. Without, samples are only scaled. Lengths are in samples, `rate` in
    hertz."""

    rate: float
    samples: int
    channels: int = 1
    frame: int = 1
    hop: int = 1
    bands: int = 0

    @property
    def frames(self) -> int:
        return 1 + (self.samples - self.frame) // self.hop

    @property
    def features(self) -> int:
        """The number of values that one frame gives."""
        return self.bands or self.channels

    @property
    def row(self) -> Shape:
        """An input in which the features are channels. Time runs across."""
        return Shape(1, self.frames, self.features)

    @property
    def plane(self) -> Shape:
        """An input in which the features are rows, as in a spectrogram."""
        return Shape(self.features, self.frames, 1)

    def gives(self, shape: Shape) -> bool:
        return shape in (self.row, self.plane)
