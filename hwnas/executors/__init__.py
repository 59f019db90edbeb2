"""Where evaluations run."""

from hwnas.executors.base import Executor, Serial
from hwnas.executors.processes import Processes
from hwnas.executors.ray import Ray
from hwnas.trials.evaluator import attempt

__all__ = ["Executor", "Processes", "Ray", "Serial", "attempt"]
