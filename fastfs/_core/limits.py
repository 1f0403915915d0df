"""Quick refusals of jobs that cannot fit in memory, or in float64."""

import os
from pathlib import Path

_ALWAYS_FITS = 1 << 28


class SquaresOverflow(ValueError):
    def __init__(
        self, message: str = "X has values so large that their squares overflow. Rescale it."
    ) -> None:
        super().__init__(message)


def memory_limit() -> float:
    """Bytes that this process may use: the machine's memory, or its container's share."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cgroup = Path("/sys/fs/cgroup/memory.max")
    share = cgroup.read_text().strip() if cgroup.exists() else ""
    return min(limit, int(share)) if share.isdigit() else limit


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes <= _ALWAYS_FITS or n_bytes <= memory_limit()


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise before an allocation that would end in swapping or a killed process."""
    if not fits_in_memory(n_bytes):
        limit = memory_limit()
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, and there are {limit / 1e9:,.1f} GB. {way_out}"
        )
