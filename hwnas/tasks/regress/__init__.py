"""Regression: one number for each example, with a conformal interval."""

from hwnas.tasks.regress.task import Regress

__all__ = ["Regress"]
