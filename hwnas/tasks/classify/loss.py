"""A classifier's cross-entropy, in which a stream's quiet classes are one."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hwnas.tasks.base import LossSettings

NAMING_WEIGHT = 0.05  # of telling quiet classes apart, which only keeps their names meaningful


def class_loss(logits: Tensor, labels: Tensor, settings: LossSettings) -> Tensor:
    weights, smoothing, quiet = settings.class_weights, settings.label_smoothing, [*settings.quiet]
    if settings.quiet_draws:  # logit adjustment, so that the model does not learn their ratio
        offsets = logits.new_zeros(logits.shape[1])
        offsets[quiet] = math.log(settings.quiet_draws)
        logits = logits + offsets
    if len(quiet) < 2:
        return cross_entropy(logits, labels, weights, label_smoothing=smoothing)
    events = [label for label in range(logits.shape[1]) if label not in quiet]
    is_event = labels[:, None] == labels.new_tensor(events)
    is_quiet, nothing = ~is_event.any(1), logits[:, quiet].logsumexp(1, keepdim=True)
    loss = cross_entropy(
        torch.cat([logits[:, events], nothing], 1),
        torch.cat([is_event, is_quiet[:, None]], 1).int().argmax(1),
        None if weights is None else weights[[*events, quiet[0]]],
        label_smoothing=smoothing,
    )
    naming = nothing - logits.gather(1, labels[:, None])
    return loss + NAMING_WEIGHT * (naming[:, 0] * is_quiet).mean()
