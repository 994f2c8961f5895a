"""The CPU and the memory that this process may use."""

import platform
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

import joblib
import psutil


@cache
def get_core_count() -> int:
    """Within any quota, such as `docker --cpus`."""
    return joblib.cpu_count()


def describe_cpu() -> str:
    cpuinfo = _read_if_exists(Path("/proc/cpuinfo"))  # Linux names the model only here
    model = re.search(r"^model name\s*: (.+)", cpuinfo, re.MULTILINE)
    name = model[1] if model else platform.processor() or platform.machine()
    return f"{name}{', AVX-512' if 'avx512f' in cpuinfo else ''}, {get_core_count()} cores"


def get_available_memory(root: Path = Path("/")) -> int:
    """The bytes that this process can still allocate, given RAM, cgroups and `ulimit -v`."""
    process = psutil.Process()
    usage = process.memory_info()
    available = min([psutil.virtual_memory().total, *_read_cgroup_limits(root)]) - usage.rss
    if hasattr(process, "rlimit") and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        available = min(available, address_space - usage.vms)
    return max(0, available)


def _read_cgroup_limits(root: Path) -> Iterator[int]:
    """The memory limits of the process's cgroup and of its ancestors, in cgroup v1 or v2."""
    for line in _read_if_exists(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        cgroup = PurePosixPath(path.lstrip("/"))
        for directory in (cgroup, *cgroup.parents):
            limit = _read_if_exists(root / "sys/fs/cgroup" / mount / directory / name).strip()
            if limit.isdecimal():
                yield int(limit)


def _read_if_exists(path: Path) -> str:
    return path.read_text() if path.exists() else ""
