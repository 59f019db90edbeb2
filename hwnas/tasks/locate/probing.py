"""A grid's probe: ridge regression from each place of a frozen map to the heat of its cells."""

import numpy as np
import torch
from numpy.typing import NDArray

from hwnas.tasks.locate.decoding import Floats, Grid, output_at
from hwnas.tasks.locate.heat_maps import heat_maps
from hwnas.tasks.probing import QUIET_CHANNELS, Probe

FOLDS, CHUNK = 4, 32
RIDGE = 0.1  # for features that each have a variance of 1, times their number over the objects'
AT_CENTRES, ELSEWHERE = 0.4, 0.02  # the confidences that the regression's usual values become
LEAST_CONTRAST = 0.1  # or a class that it cannot see would have its noise magnified


def probe(
    features: Floats, targets: Floats, groups: NDArray[np.int64], grid: Grid, radius: float
) -> Probe:
    """There are far more places than channels, so it solves for the weights, once without each
    fold of the groups."""
    maps, heat = torch.from_numpy(features), heat_maps(torch.from_numpy(targets), grid, radius)
    wanted, channels = grid.outputs(heat), features.shape[-1]
    folds = torch.from_numpy(np.unique(groups, return_inverse=True)[1] % FOLDS)
    members = [(folds == k).nonzero()[:, 0] for k in range(FOLDS)]
    chunks = [(k, some) for k, own in enumerate(members) for some in torch.split(own, CHUNK)]
    few = maps[:: max(1, len(maps) // CHUNK)].flatten(0, 2).float()
    mean, spread = few.mean(0), few.std(0, correction=0)
    unit = spread + QUIET_CHANNELS * spread.mean() + 1e-12

    def rows(some: torch.Tensor) -> torch.Tensor:
        scaled = maps[some].flatten(0, 2).float().sub_(mean).div_(unit)
        return torch.nn.functional.pad(scaled, (0, 1), value=1)  # for an intercept

    grams = torch.zeros(FOLDS + 1, channels + 1, channels + 1)
    crosses = torch.zeros(FOLDS + 1, channels + 1, wanted.shape[-1])
    for fold, some in chunks:
        grams[fold].addmm_((own := rows(some)).T, own)
        crosses[fold].addmm_(own.T, wanted[some].flatten(0, 2))
    # Each fold's system leaves that fold out, and the last leaves out none.
    grams, crosses = grams.sum(0) - grams, crosses.sum(0) - crosses
    places, objects = maps[..., 0].numel(), max(1, int((targets[..., 0] >= 0).sum()))
    penalties = torch.full((channels + 1,), max(RIDGE * channels / objects, 1e-3) * places)
    penalties[-1] = 1
    weights = torch.cholesky_solve(crosses, torch.linalg.cholesky(grams + penalties.diag()))
    left_out = torch.empty(wanted.shape)
    for fold, some in chunks:
        left_out[some] = (rows(some) @ weights[fold]).view(-1, *wanted.shape[1:])

    is_centre, low = heat == 1, output_at(ELSEWHERE)
    contrasts = (grid.heat(left_out) * is_centre).sum((0, 1, 2)) / is_centre.sum((0, 1, 2)).clamp(1)
    gains = (output_at(AT_CENTRES) - low) / contrasts.clamp_min(LEAST_CONTRAST)
    gains = gains.repeat(grid.split**2)
    weight = (weights[-1, :-1] * gains).T / unit
    bias = weights[-1, -1] * gains + low - weight @ mean
    return Probe(weight.numpy(), bias.numpy(), (left_out * gains + low).numpy())
