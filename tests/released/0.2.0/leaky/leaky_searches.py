"""Data that is split or read otherwise today. Release 0.2.0 ran this same file on it."""

from pathlib import Path

import numpy as np
import torch
from lightning import LightningDataModule
from PIL import Image

import hwnas

X = np.random.default_rng(0).integers(256, size=(30, 12, 12), dtype=np.uint8).repeat(2, axis=0)
Y = np.arange(60) // 30


class Twice(LightningDataModule):
    def train_dataloader(self):
        return [(torch.from_numpy(X[:, None]), torch.from_numpy(Y))]


def folder():
    for number, (image, label) in enumerate(zip(X, Y, strict=True)):
        (home := Path(f"photos/{label}/object{number // 6}")).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image * np.uint16(4)).save(home / f"{number}.tif")
    return {"data": "ImageFolder", "data.path": "photos"}


def arrays():
    np.savez("dim.npz", x=X / 1024, y=Y)
    return {"data": "Arrays", "data.path": "dim.npz", "data.kind": "pictures"}


def module():
    return {"data": "leaky_searches.Twice"}


def search(data, run, proposals):
    keys = {"executor": "Serial", "executor.threads": 1, "cache_dir": "cache", "run_dir": run}
    keys |= {"space.depths": [2], "max_proposals": proposals}
    return hwnas.fit("smoke", data() | keys)
