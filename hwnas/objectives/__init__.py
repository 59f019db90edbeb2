"""Objectives turn accuracy and costs into the reward that a search maximizes."""

from hwnas.objectives.rewards import Accuracy, HardwareReward, Objective

__all__ = ["Accuracy", "HardwareReward", "Objective"]
