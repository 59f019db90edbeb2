"""Private random streams, so that no part's draws depend on another's."""

import hashlib

import numpy as np


def derive_seed(*labels: object) -> int:
    """A 32-bit seed that depends on the labels alone, in any process."""
    digest = hashlib.sha256("\0".join(map(str, labels)).encode()).digest()
    return int.from_bytes(digest[:4], "little")


def generator(seed: int, purpose: str, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([derive_seed(seed, purpose), index])
