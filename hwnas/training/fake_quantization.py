"""Post-training quantization as a Lightning callback."""

from typing import cast

import torch
from lightning import Callback, LightningModule, Trainer

from hwnas.networks.network import Network
from hwnas.networks.quantization import fake_quantize_weight


class FakeQuantization(Callback):
    """While a module validates, swaps in its network with batch norm folded and each block's
    weights rounded to that block's bits. The float weights are left as they were."""

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._float_network = cast(Network, pl_module.network)
        quantized = self._float_network.folded()
        with torch.no_grad():
            for op, layer in quantized.weighted_layers():
                layer.weight.copy_(fake_quantize_weight(op, layer.weight))
        pl_module.network = quantized

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pl_module.network = self._float_network
