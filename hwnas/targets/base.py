"""A target says what an architecture costs on some hardware."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from hwnas.architecture import Architecture
from hwnas.backends.base import Backend
from hwnas.backends.c.backend import CLibrary
from hwnas.backends.integer_model import IntegerModel
from hwnas.backends.projects import Project
from hwnas.backends.tflm.backend import Tflm
from hwnas.support.parts import Part
from hwnas.targets.streams import StreamTime
from hwnas.trials.trial import Costs

KB = 1024


class Target(Part, ABC):
    """The cost model of some hardware."""

    board_name: str | None = None
    is_device = True  # False where the costs only rank architectures
    time_range: tuple[float, float] | None = None
    """The least and the most that the device should take, as multiples of `latency_ms`."""

    @property
    def camera_frame(self) -> tuple[int, int] | None:
        """The width and height that its camera delivers, where that is known."""
        return None

    @abstractmethod
    def costs(self, architecture: Architecture) -> Costs:
        """Named costs, each with its unit at the end of its name."""

    def estimate(self, architecture: Architecture) -> Costs:
        """The same costs, quickly: a proposer screens hundreds of candidates for each that it
        proposes. Only `costs` is recorded and decides what is trained."""
        return self.costs(architecture)

    def trained_costs(self, architecture: Architecture, model: IntegerModel) -> Costs:
        """The same costs at export, for hardware on which they depend on the weights."""
        return self.costs(architecture)

    def stream_time(self, architecture: Architecture) -> StreamTime | None:
        """What this network's stream spends its time on. None without a front end or a device."""
        if not (architecture.front_end and self.is_device):
            return None
        network_ms = self.costs(replace(architecture, front_end=None)).get("latency_ms")
        return StreamTime(architecture.front_end, 0.0, network_ms) if network_ms else None

    def back_end(self) -> Backend:
        """The back end that runs a model on this hardware."""
        return Tflm()

    def back_ends(self) -> Sequence[Backend]:
        """The back ends whose files an export holds, with `back_end` first."""
        return self.back_end(), CLibrary()

    def with_other_runtime(self) -> Self | None:
        """The same hardware under the other of its `back_ends`, if it can run that. Its
        `time_range` is None where that runtime's time is not modelled."""
        return None

    def project(self, card: Mapping[str, Any], export: Mapping[str, bytes]) -> Project | None:
        """Firmware that runs the files of an `export`, where hwnas knows the hardware's SDK."""
        return None

    @property
    def limits(self) -> Costs:
        """Hard limits that the hardware itself sets."""
        return {}

    def as_recorded(self, limits: Costs) -> Self:
        """This target with at least the room of a run that an earlier release began."""
        return self

    def within(self, limits: Costs) -> Self:
        """This target under a run's own limits, for one that can trade time for RAM."""
        return self
