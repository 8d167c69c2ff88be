"""The systems that are compared. Each runs a workload of a size, and says what came of it."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import sites
from common import FRAMES, ROOT, TURNOUT, WORKLOADS, call, environment, fresh_home

WARM_UP_TASKS = 5


class Outcome(NamedTuple):
    result: object
    tasks: int
    ms: float


Runner = Callable[[str, int], Outcome]


class Contestant(NamedTuple):
    name: str
    isolates: bool
    is_durable: bool
    start: Callable[[], AbstractContextManager[Runner]]
    # A slow one gets smaller workloads.
    is_slow: bool = False
    # One that keeps services running must not run beside the others.
    has_services: bool = False


def last_task(workload: str, size: int) -> str:
    return {"fan": "total", "ladder": f"join_{size - 1}"}.get(workload, f"step_{size - 1}")


def expected(workload: str, size: int) -> tuple[int, int]:
    """The result, and how many tasks run."""
    squares = sum(number * number for number in range(size))
    return {"fan": (squares, size + 2), "ladder": (1, 3 * size)}.get(workload, (size, size))


def outcome_of(workload: str, result: object, spans: list[tuple[float, float]]) -> Outcome:
    """From the start of the first task to the end of the last. `frames` leaves out those that meet pandas first."""
    starts, ends = zip(*spans, strict=True)
    skipped = WARM_UP_TASKS if workload == "frames" else 0
    began = sorted(ends)[skipped - 1] if skipped else min(starts)
    return Outcome(result, len(spans), float(max(ends) - began) / (len(spans) - skipped) * 1000)


def run_turnout(workload: str, size: int) -> Outcome:
    with fresh_home() as env:
        env |= {"WORKLOAD_SIZE": str(size), "AIRFLOW__CORE__MAX_MAP_LENGTH": str(size)}
        tasks = json.loads(call(env, TURNOUT, "run", WORKLOADS / f"{workload}.py", "--json"))["tasks"]
    ran = [task for task in tasks if task["state"] == "success"]
    result = next(task["return_value"] for task in ran if task["task_id"] == last_task(workload, size))
    return outcome_of(workload, result, [(task["started_at"], task["ended_at"]) for task in ran])


@contextmanager
def command() -> Iterator[Runner]:
    yield run_turnout


@contextmanager
def services(make_site: Callable[[], AbstractContextManager[sites.Site]], sizes: dict[str, int]) -> Iterator[Runner]:
    def run(workload: str, size: int) -> Outcome:
        run_id, _ = site.run(workload)
        ((result,),) = site.sql(site.select_result, run_id=run_id, task_id=last_task(workload, size))
        return outcome_of(workload, json.loads(result), site.sql(site.select_tasks, run_id=run_id))

    with make_site() as site:
        for workload, size in sizes.items():
            source = (WORKLOADS / f"{workload}.py").read_text()
            (site.dags / f"{workload}.py").write_text(f"import os\nos.environ['WORKLOAD_SIZE'] = '{size}'\n{source}")
        with site.running():
            site.await_dags(len(sizes))
            yield run


@contextmanager
def script(name: str, requirement: str) -> Iterator[Runner]:
    def run(workload: str, size: int) -> Outcome:
        with tempfile.TemporaryDirectory() as folder:
            order = {"WORKLOAD": workload, "WORKLOAD_SIZE": str(size), "WORKLOAD_FOLDER": folder, "DO_NOT_TRACK": "1"}
            order["WARM_UP_TASKS"] = str(WARM_UP_TASKS if workload == "frames" else 1)
            call(os.environ | order, python, ROOT / f"benchmarks/peers/on_{name}.py")
            return Outcome(**json.loads(Path(folder, "report").read_text()))

    python = environment(name, requirement, *FRAMES) / "python"
    yield run


SIZES = {"chain": 200, "fan": 500, "ladder": 50, "frames": 40}
SMALL_SIZES = {"chain": 40, "fan": 100, "ladder": 10, "frames": 15}
_TUNED = partial(sites.airflow, AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME="0.01")

CONTESTANTS = [
    Contestant("Turnout", True, True, command),
    Contestant("Luigi", True, False, partial(script, "luigi", "luigi~=3.8")),
    Contestant("DBOS", False, True, partial(script, "dbos", "dbos~=3.9")),
    Contestant("Prefect", False, True, partial(script, "prefect", "prefect~=3.0")),
    Contestant("Dagster", True, True, partial(script, "dagster", "dagster~=1.13"), is_slow=True),
    Contestant("Turnout on workers", True, True, partial(services, sites.cluster, SIZES), has_services=True),
    Contestant("Airflow", True, True, partial(services, sites.airflow, SMALL_SIZES), True, True),
    Contestant("Airflow, tuned", True, True, partial(services, _TUNED, SMALL_SIZES), True, True),
]
