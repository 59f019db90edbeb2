"""Anomaly detection, alone and beside a classifier."""

from hwnas.tasks.anomaly.open_set import OpenSet
from hwnas.tasks.anomaly.task import Anomaly

__all__ = ["Anomaly", "OpenSet"]
