"""Makes a large DAG process cheap to fork.

A fork copies a table entry for each memory page, and the child's exit frees it again. One huge page replaces 512.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

_MADV_COLLAPSE = 25
_KERNEL = Path("/sys/kernel/mm/transparent_hugepage")
# Tasks write all over the first few megabytes, which splits their huge pages again.
_LEAST_WORTH_IT = 2**24
# A huge page is resident as a whole, so a mostly unused mapping, such as a thread's stack, would grow.
_LEAST_FILLED = 0.75
_HEAP_MAPPING = re.compile(
    r"^(\w+)-(\w+) rw-p \w+ 00:00 0 +(?:\[heap\])?\n(?:.*\n)*?Anonymous: +(\d+) kB", re.MULTILINE
)


def gather() -> None:
    """Copies this process's heap into huge pages. Does nothing before Linux 6.1, or where they are turned off."""
    with contextlib.suppress(OSError, ImportError):
        if "[never]" in (_KERNEL / "enabled").read_text():
            return
        huge = int((_KERNEL / "hpage_pmd_size").read_text())
        pages = list(well_filled(Path("/proc/self/smaps").read_text(errors="replace"), huge))
        if len(pages) * huge >= _LEAST_WORTH_IT:
            import ctypes

            madvise = ctypes.CDLL(None).madvise
            # Each page gets its own call, so that one failure does not stop the others.
            for page in pages:
                madvise(ctypes.c_void_p(page), ctypes.c_size_t(huge), _MADV_COLLAPSE)


def well_filled(smaps: str, huge: int) -> Iterator[int]:
    """Yields the addresses at which a huge page would replace memory that is mostly in use."""
    for first, last, kilobytes in _HEAP_MAPPING.findall(smaps):
        start, end = int(first, 16), int(last, 16)
        if int(kilobytes) * 1024 >= (end - start) * _LEAST_FILLED:
            yield from range(start + -start % huge, end - huge + 1, huge)
