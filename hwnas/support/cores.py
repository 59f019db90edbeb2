"""How much of this machine's processor is ours."""

import os

import joblib


def cores() -> int:
    """Physical cores that this process may use, container quotas included."""
    return int(joblib.cpu_count(only_physical_cores=True))


def threads_within(share: int) -> int:
    """For one process with that many cores to itself, under the user's OMP_NUM_THREADS."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(share, int(wanted)) if wanted.isdigit() and int(wanted) else share)
