"""Airflow's enumerations. They are strings, so they compare equal to the states that the core uses."""

from enum import Enum
from typing import ClassVar

from turnout.core.backports import StrEnum
from turnout.core.states import RunState


class TaskInstanceState(StrEnum):
    REMOVED = "removed"
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    RESTARTING = "restarting"
    FAILED = "failed"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    UPSTREAM_FAILED = "upstream_failed"
    SKIPPED = "skipped"
    DEFERRED = "deferred"
    AWAITING_INPUT = "awaiting_input"


class State:
    NONE = None
    REMOVED = TaskInstanceState.REMOVED
    SCHEDULED = TaskInstanceState.SCHEDULED
    QUEUED = TaskInstanceState.QUEUED
    RUNNING = TaskInstanceState.RUNNING
    SUCCESS = TaskInstanceState.SUCCESS
    RESTARTING = TaskInstanceState.RESTARTING
    FAILED = TaskInstanceState.FAILED
    UP_FOR_RETRY = TaskInstanceState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskInstanceState.UP_FOR_RESCHEDULE
    UPSTREAM_FAILED = TaskInstanceState.UPSTREAM_FAILED
    SKIPPED = TaskInstanceState.SKIPPED
    DEFERRED = TaskInstanceState.DEFERRED
    AWAITING_INPUT = TaskInstanceState.AWAITING_INPUT

    # Airflow 2 has this state, but no task in Turnout reaches it.
    SHUTDOWN = "shutdown"

    task_states = (None, *TaskInstanceState)
    dag_states = tuple(RunState)
    failed_states = frozenset({FAILED, UPSTREAM_FAILED})
    success_states = frozenset({SUCCESS, SKIPPED})
    finished = failed_states | success_states | {REMOVED}
    unfinished = frozenset(task_states) - finished
    finished_dr_states = frozenset({RunState.SUCCESS, RunState.FAILED})
    unfinished_dr_states = frozenset(RunState) - finished_dr_states

    state_color: ClassVar[dict[str | None, str]] = {
        None: "lightblue",
        SCHEDULED: "tan",
        QUEUED: "gray",
        RUNNING: "lime",
        DEFERRED: "mediumpurple",
        AWAITING_INPUT: "darkorange",
        RESTARTING: "violet",
        UP_FOR_RESCHEDULE: "turquoise",
        UP_FOR_RETRY: "gold",
        SUCCESS: "green",
        SKIPPED: "hotpink",
        FAILED: "red",
        UPSTREAM_FAILED: "orange",
        REMOVED: "lightgrey",
    }

    @classmethod
    def color(cls, state: str | None) -> str:
        """Airflow's colour for a state, which alerts use."""
        return cls.state_color.get(state, "white")


class DagRunType(StrEnum):
    BACKFILL_JOB = "backfill"
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    OPERATOR_TRIGGERED = "operator_triggered"
    ASSET_TRIGGERED = "asset_triggered"
    ASSET_MATERIALIZATION = "asset_materialization"
    DATASET_TRIGGERED = ASSET_TRIGGERED


class DagRunTriggeredByType(StrEnum):
    CLI = "cli"
    OPERATOR = "operator"
    REST_API = "rest_api"
    UI = "ui"
    TEST = "test"
    TIMETABLE = "timetable"
    ASSET = "asset"
    BACKFILL = "backfill"


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"


class ArgNotSet(Enum):
    """Marks an argument that was left out, where None is a value."""

    NOTSET = "NOTSET"


NOTSET = ArgNotSet.NOTSET
