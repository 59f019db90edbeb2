"""What a model is asked for. A task is independent of the kind of input."""

from hwnas.tasks.anomaly import Anomaly, OpenSet
from hwnas.tasks.base import Task
from hwnas.tasks.calibration import Calibration, Sure
from hwnas.tasks.classify import Classify
from hwnas.tasks.locate import Locate
from hwnas.tasks.regress import Regress

__all__ = ["Anomaly", "Calibration", "Classify", "Locate", "OpenSet", "Regress", "Sure", "Task"]

BUILT_IN: dict[str, type[Task]] = {
    task.labelling: task for task in (Anomaly, Classify, Locate, Regress)
}
"""The task that data with each labelling is for."""
