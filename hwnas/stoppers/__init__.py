"""Stoppers end a training early, by the scores that it has had so far."""

from hwnas.stoppers.base import NoStopper, Stopper
from hwnas.stoppers.halving import Halving
from hwnas.stoppers.race import Race

__all__ = ["Halving", "NoStopper", "Race", "Stopper"]
