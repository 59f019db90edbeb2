"""Searches, resumes, trains and exports on a GPU, and compares each step with the CPU. It needs no
download, and exits with 1 if a check fails."""

import argparse
import io
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from benchmarks.common import print_table

import hwnas
from hwnas.data import Digits

TRIALS = 8
KEYS = {
    "space.widths": [8, 16], "space.depths": [3], "target": "Board", "objective": "Accuracy",
    "proposer": "Random", "filter": "NoFilter", "trainer.max_epochs": 5, "cache_dir": None,
    "wandb.mode": "disabled", "train.epochs": 10, "train.tolerance": -1,
    "augmentation.crop": 0.2, "augmentation.light": 0.3, "augmentation.blur": 0.5,
    "augmentation.noise": 5, "augmentation.mixing": 0.2, "augmentation.clutter": 0.1,
}  # fmt: skip


def steps(folder: Path, keys: dict) -> dict:
    def search(name: str, proposals: int, **more) -> hwnas.Run:
        budget = {"run_dir": folder / name, "max_proposals": proposals}
        return hwnas.Run(hwnas.fit("quickstart", KEYS | keys | budget | more))

    started, whole = time.perf_counter(), search("whole", TRIALS)
    seconds = time.perf_counter() - started
    *_, resumed = (search("cut", n, executor="Serial") for n in (2, 4))
    unbroken = search("unbroken", 4, executor="Serial")
    winner = hwnas.train(whole, trial=0)  # the same network on each device
    return {
        "scores": np.array([trial.accuracy for trial in whole.trials], dtype=float),
        "resumes": [t.accuracy for t in resumed.trials] == [t.accuracy for t in unbroken.trials],
        "an hour": 3600 * whole.summary.trainings / seconds,
        "int8": winner.test_int8,
        "card": hwnas.export(whole).card,
        "model": hwnas.load_model(whole, quantized=True),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accelerator", default="cuda", choices=["cuda", "mps", "cpu"])
    parser.add_argument("--device", type=int, help="which GPU; by default workers share them all")
    args = parser.parse_args()
    keys = {"trainer.accelerator": args.accelerator}
    keys |= {} if args.device is None else {"trainer.devices": [args.device]}
    try:
        with tempfile.TemporaryDirectory() as name, redirect_stdout(io.StringIO()):
            gpu = steps(Path(name, "gpu"), keys)
            cpu = steps(Path(name, "cpu"), {"trainer.accelerator": "cpu"})
    except hwnas.HwnasError as error:
        sys.exit(f"check_gpu: {error}")
    device = torch.device(args.accelerator, args.device)
    images = torch.from_numpy(Digits().test_split.images()).permute(0, 3, 1, 2)
    on_cpu, card = gpu["model"](images), gpu["card"]
    on_gpu = gpu["model"].to(device)(images.to(device)).cpu()
    gap = np.abs(gpu["scores"] - cpu["scores"]).mean()
    checks = {
        "Every candidate trained": np.isfinite(gpu["scores"]).all(),
        f"Proxy scores are within 3 points of the CPU's, on average ({100 * gap:.1f})": gap <= 0.03,
        "A resumed search equals an unbroken one": gpu["resumes"],
        f"int8 accuracy is within 3 points of the CPU's ({gpu['int8']:.1%}, {cpu['int8']:.1%})": (
            abs(gpu["int8"] - cpu["int8"]) <= 0.03
        ),
        "The integer model gives the same logits on both": torch.equal(on_gpu, on_cpu),
    }
    if card["verified"]:
        checks["TFLite Micro agrees on every test image"] = card["agreement"] == 1
    print_table(["Check", "Result"], [[k, "ok" if v else "FAILED"] for k, v in checks.items()])
    print(
        f"Trainings an hour on 8x8 digits, start-up included: {gpu['an hour']:,.0f} on "
        f"{args.accelerator}, {cpu['an hour']:,.0f} on the CPU."
    )
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
