"""Where evaluations run."""

from hwnas.executors.base import Executor, Serial
from hwnas.executors.processes import Processes
from hwnas.executors.ray import Ray

__all__ = ["Executor", "Processes", "Ray", "Serial"]
