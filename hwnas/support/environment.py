"""Variables that native libraries read once, as a process starts."""

import os

# glibc otherwise returns each freed activation to the kernel, and faults it in again next step.
MALLOC_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": str(2 << 30),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}
# With OpenMP's own long spin, one core that is busy elsewhere makes a training ten times slower.
SPIN_SETTINGS = {"GOMP_SPINCOUNT": "10000"}


def environment(threads: int) -> dict[str, str]:
    """A worker's variables. The user's own tuning is kept, but not their thread counts."""
    tuning = {k: os.environ.get(k, v) for k, v in (MALLOC_SETTINGS | SPIN_SETTINGS).items()}
    return tuning | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")}


def shorten_spin() -> None:
    """Shortens OpenMP's spin in this process. It takes effect only before torch is imported."""
    for name, value in SPIN_SETTINGS.items():
        os.environ.setdefault(name, value)
