"""Refuses a job that cannot fit before it starts."""

from pathlib import Path

from recblend.errors import LimitError

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    import psutil

    available: int = psutil.virtual_memory().available
    # psutil reports the host's memory, also inside a container.
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return min(available, int(limit)) if limit.isdigit() else available


def require_memory(needed_bytes: float, job: str, alternative: str) -> None:
    available = available_bytes()
    if needed_bytes > available:
        raise LimitError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB are free. "
            f"{alternative}"
        )
