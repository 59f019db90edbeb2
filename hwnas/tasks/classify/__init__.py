"""Classification: one label for each example, or "not sure"."""

from hwnas.tasks.classify.task import Classify

__all__ = ["Classify"]
