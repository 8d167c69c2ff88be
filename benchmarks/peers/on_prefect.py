"""Prefect, with its default of threads, and its own server on SQLite."""

import os

from probe import FOLDER, SIZE, WORKLOAD, arm_of, plus_one, report, stamped

os.environ |= {
    "PREFECT_HOME": str(FOLDER),
    "PREFECT_LOGGING_LEVEL": "WARNING",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
}

from prefect import flow, task


@task
def add_one(total):
    return stamped(plus_one(total))


@task
def square(number):
    return stamped(number * number)


@task
def give(value):
    return stamped(value)


@flow
def chain():
    total = 0
    for _ in range(SIZE):
        total = add_one(total)
    return total


@flow
def fan():
    return give(sum(square.map(give(list(range(SIZE)))).result()))


@flow
def ladder():
    for rung in range(SIZE):
        joined = give(give(1 if give(arm_of(rung)) else 0))
    return joined


frames = chain
report(globals()[WORKLOAD]())
