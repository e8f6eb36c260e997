"""Refuses a job that cannot fit before it starts."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from recblend.errors import LimitError

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class _Layout(NamedTuple):
    """Where one version of Linux's control groups keeps a group's figures."""

    mount: str
    limit: str
    usage: str
    page_cache: tuple[str, ...]  # lines of memory.stat; they count as usage, but are given up on demand


_V1 = _Layout("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file"))
_V2 = _Layout("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def available_bytes() -> int:
    """The least that is left on the machine, or under the limit of any control group around this process."""
    import psutil

    # psutil reports the host's memory, also inside a container.
    return min([psutil.virtual_memory().available, *_left_in_cgroups()])


def require_memory(needed_bytes: float, job: str, alternative: str) -> None:
    available = available_bytes()
    if needed_bytes > available:
        raise LimitError(
            f"{job} needs about {needed_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB are free. "
            f"{alternative}"
        )


def _left_in_cgroups() -> Iterator[int]:
    for line in _text(OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        layout = _V1 if controllers else _V2
        group = PurePosixPath(path).relative_to("/")
        # A container may see its own group at the root of the mount, under a path that exists only on the host.
        for level in group, *group.parents:
            folder = CGROUP_ROOT / layout.mount / level
            limit = _text(folder / layout.limit)
            if limit.isdigit():
                yield max(int(limit) - _in_use(folder, layout), 0)


def _in_use(folder: Path, layout: _Layout) -> int:
    figures = dict(line.split() for line in _text(folder / "memory.stat").splitlines())
    cached = sum(int(figures.get(name, 0)) for name in layout.page_cache)
    return max(int(_text(folder / layout.usage) or 0) - cached, 0)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
