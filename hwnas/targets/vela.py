"""Arm's Ethos-U accelerators, as Arm's compiler estimates them."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from typing import Literal

from hwnas.architecture import Architecture
from hwnas.architecture.graph import lower
from hwnas.backends.base import Backend
from hwnas.backends.integer_model import IntegerModel, untrained
from hwnas.backends.vela import VelaCompiler
from hwnas.support.errors import missing_extra, require
from hwnas.targets.base import Target
from hwnas.targets.board import device_costs
from hwnas.targets.latency import LatencyModel
from hwnas.targets.probes import choose_probes
from hwnas.trials.trial import Costs

PROBES = 24
Accelerator = Literal[
    "ethos-u55-32", "ethos-u55-64", "ethos-u55-128", "ethos-u55-256", "ethos-u65-256",
    "ethos-u65-512",
]  # fmt: skip


class Vela(Target):
    """Compiles each proposal under Vela's default memory system. It sets no limits of its own.

    Args:
        accelerator: The Ethos-U and its number of multipliers.
        mhz: Its clock.
        optimise: What Vela aims for: the fewest cycles, or the least SRAM.
        ram: What `ram_kb` counts. Null is `all`: the SRAM, and the arena that a U65 keeps in DRAM.
    """

    def __init__(
        self,
        accelerator: Accelerator = "ethos-u55-128",
        mhz: float = 500.0,
        optimise: Literal["Performance", "Size"] = "Performance",
        ram: Literal["all", "sram"] | None = None,
    ) -> None:
        if find_spec("ethosu") is None:
            raise missing_extra("The Vela target", "vela")
        require(mhz > 0, f"target.mhz must be above 0, not {mhz}.")
        self.accelerator, self.mhz, self.optimise, self.ram = accelerator, mhz, optimise, ram
        self._known: dict[Architecture, Costs] = {}

    def costs(self, architecture: Architecture) -> Costs:
        if architecture not in self._known:
            model = untrained(lower(architecture))
            self._known[architecture] = self.trained_costs(architecture, model)
        return self._known[architecture]

    def trained_costs(self, architecture: Architecture, model: IntegerModel) -> Costs:
        price = self.back_end().price(model)
        return device_costs(model.graph, price.cycles / (1000 * self.mhz), price)

    def estimate(self, architecture: Architecture) -> Costs:
        graph = lower(architecture)
        return device_costs(graph, self._latency(graph), self.back_end().estimate(graph))

    def back_end(self) -> Backend:
        return VelaCompiler(self.accelerator, self.optimise, self.ram != "sram")

    @cached_property
    def _latency(self) -> LatencyModel:
        probes = choose_probes(PROBES, lambda probe: sum(op.weights for op in lower(probe)) < 2e5)
        with ThreadPoolExecutor(4) as pool:
            times = [costs["latency_ms"] for costs in pool.map(self.costs, probes)]
        return LatencyModel.fit([lower(probe) for probe in probes], times)
