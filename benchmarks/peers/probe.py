"""What every peer's script shares. The environment names the workload, its size, and an empty folder."""

import json
import os
import time
from pathlib import Path

WORKLOAD, SIZE = os.environ["WORKLOAD"], int(os.environ["WORKLOAD_SIZE"])
FOLDER = Path(os.environ["WORKLOAD_FOLDER"])


def stamped(value):
    """Each task passes its result through this, which counts and times the tasks."""
    with open(FOLDER / "stamps", "a") as stamps:
        stamps.write(f"{time.time()}\n")
    return value


def plus_one(total):
    """In `frames`, each task imports pandas for it."""
    if WORKLOAD != "frames":
        return total + 1
    import pandas

    return int(pandas.Series([total, 1]).sum())


def arm_of(rung):
    return ("left", "right")[rung % 2]


def report(result):
    stamps = sorted(map(float, (FOLDER / "stamps").read_text().split()))
    skipped = int(os.environ["WARM_UP_TASKS"])
    seconds_a_task = (stamps[-1] - stamps[skipped - 1]) / (len(stamps) - skipped)
    (FOLDER / "report").write_text(json.dumps({"result": result, "tasks": len(stamps), "ms": seconds_a_task * 1000}))
