"""Finds the centres of objects in a picture, and so counts them."""

from hwnas.tasks.locate.task import Locate

__all__ = ["Locate"]
