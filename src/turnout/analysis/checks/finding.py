"""The findings of `check` about a DAG."""

from dataclasses import dataclass
from enum import StrEnum

from turnout.analysis.scenario import Scenario
from turnout.core.graph import Location


class Code(StrEnum):
    JOIN_SKIPPED = "join-skipped"
    NEVER_RUNS = "never-runs"
    BAD_BRANCH_TARGET = "bad-branch-target"
    FAILURE_HIDDEN = "failure-hidden"
    RULE_OVERRIDDEN = "rule-overridden"
    CHOSEN_BUT_SKIPPED = "chosen-but-skipped"
    RUNS_UNCHOSEN = "runs-unchosen"
    MISSING_INPUT = "missing-input"
    ORDER_DEPENDENT = "order-dependent"
    UNKNOWN_NAME = "unknown-name"
    NOT_UPSTREAM = "not-upstream"
    UNKNOWN_TARGET = "unknown-target"
    SENSOR_NEVER_ALIGNED = "sensor-never-aligned"
    NO_PRODUCER = "no-producer"
    DAG_CYCLE = "dag-cycle"
    VERSION_DIFFERENCE = "version-difference"
    IGNORED_ARGUMENT = "ignored-argument"
    UNAVAILABLE_NAME = "unavailable-name"
    UNUSED_PLUGIN_PART = "unused-plugin-part"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    # None for a finding about the DAG as a whole.
    task_id: str | None
    message: str
    where: Location | None
    # A run that shows the problem. For a race, `contrast` is the same run in another order.
    scenario: Scenario | None = None
    contrast: Scenario | None = None
    fix: str | None = None
    # The other tasks that the same cause affects.
    takes_along: tuple[str, ...] = ()
    # The branch or short circuit behind it, if there is one.
    decider: str | None = None


@dataclass(frozen=True)
class CheckResult:
    findings: tuple[Finding, ...]
    never_runs: tuple[str, ...] = ()
    # What was left out or only approximated, in words.
    not_analysed: tuple[str, ...] = ()
