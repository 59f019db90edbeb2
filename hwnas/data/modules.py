"""The readers of files as DataModules, under the names that a config gives them."""

from hwnas.data.arrays.reader import ArrayReader
from hwnas.data.base import DataReader
from hwnas.data.edge_impulse import ExportReader
from hwnas.data.pictures.reader import PictureReader
from hwnas.data.sensors.reader import SensorReader
from hwnas.data.sounds.reader import SoundReader


class ImageFolder(PictureReader, DataReader):
    """A folder for each class, either directly in `path` or in its train, val and test folders,
    or else pictures beside a CSV file of their labels."""


class SoundFolder(SoundReader, DataReader):
    """A folder for each class, either directly in `path` or in its train, val and test folders."""


class SensorFolder(SensorReader, DataReader):
    """CSV recordings: a folder or a file for each class, or files with a column of labels."""


class EdgeImpulse(ExportReader, DataReader):
    """Its `training` and `testing` folders are the splits. The keys are those of `ImageFolder`,
    `SoundFolder` or `SensorFolder`, by what it holds."""


class Arrays(ArrayReader, DataReader):
    """A `.npz` file with `x_train` and `y_train`, and optionally `x_val`, `y_val`, `x_test`,
    `y_test` and `class_names`. Each `y` holds classes or values."""
