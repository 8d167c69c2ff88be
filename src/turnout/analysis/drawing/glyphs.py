"""A shape for each state, so that none is told from another by colour alone. Each is one path, 16 units square."""

_DISC = "M8 .5a7.5 7.5 0 1 0 0 15a7.5 7.5 0 1 0 0-15z"
_RING = f"{_DISC}M8 2.2a5.8 5.8 0 1 0 0 11.6a5.8 5.8 0 1 0 0-11.6z"
_CLOCK = f"{_RING}M7.2 4h1.6v3.5l2.5 1.5-.8 1.4-3.3-2z"

GLYPHS = {
    "none": "M8 4a4 4 0 1 0 0 8a4 4 0 1 0 0-8zM8 5.3a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 1 0 0-5.4z",
    "queued": f"{_RING}M4 7h2v2H4zM7 7h2v2H7zM10 7h2v2h-2z",
    "scheduled": _CLOCK,
    "running": f"{_RING}M6.2 4.8l5.2 3.2-5.2 3.2z",
    "up_for_retry": "M8 0l8 8-8 8-8-8zM8 3.2L3.2 8 8 12.8 12.8 8zM8 6l2 2-2 2-2-2z",
    "up_for_reschedule": "M3 1h10v2.5L9.3 8l3.7 4.5V15H3v-2.5L6.7 8 3 3.5z",
    "deferred": "M3.5 2h3.2v12H3.5zM9.3 2h3.2v12H9.3z",
    "awaiting_input": "M8 .8a3.4 3.4 0 1 0 0 6.8a3.4 3.4 0 1 0 0-6.8zM1.5 15q0-6.2 6.5-6.2t6.5 6.2z",
    "success": f"{_DISC}M3.9 8.4l1.3-1.3 1.8 1.8 3.9-3.9 1.3 1.3L7 11.5z",
    # A run that succeeded although tasks of it failed.
    "flawed": "M8 0l7 4v8l-7 4-7-4V4zM7 3.5h2v5.5H7zM7 10.5h2v2H7z",
    "failed": (
        "M3 1h10q2 0 2 2v10q0 2-2 2H3q-2 0-2-2V3q0-2 2-2z"
        "M5.4 4L4 5.4 6.6 8 4 10.6 5.4 12 8 9.4 10.6 12 12 10.6 9.4 8 12 5.4 10.6 4 8 6.6z"
    ),
    "upstream_failed": "M8 .5L16 15H0zM5 10h6v2H5z",
    "skipped": "M2 4.2L3.2 3l5 5-5 5L2 11.8 5.8 8zM7.8 4.2L9 3l5 5-5 5-1.2-1.2L11.6 8z",
    "removed": f"{_RING}M4.5 7h7v2h-7z",
}


def as_css() -> str:
    """Cuts an element with the classes `glyph` and a state to that state's shape."""
    return "".join(f'.glyph.{state}{{clip-path:path(evenodd,"{path}")}}\n' for state, path in GLYPHS.items())
