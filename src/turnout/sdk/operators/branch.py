"""Tasks that decide which other tasks run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from turnout import settings
from turnout.core import skips
from turnout.core.errors import did_you_mean, listing
from turnout.core.reasons import Decided, HowDecided
from turnout.sdk.definition.base_operator import BaseOperator
from turnout.sdk.exceptions import AirflowException
from turnout.sdk.runtime.context import Context, get_current_context
from turnout.sdk.utils.logging_mixin import LoggingMixin
from turnout.secrets.masking import masked

if TYPE_CHECKING:
    from turnout.sdk.task_instance import TaskInstance

Choice = str | Iterable[str] | None
_LONGEST_SHOWN = 300


class SkipMixin(LoggingMixin):
    """Lets a task skip others. The skips take effect when the task succeeds."""

    def skip(self, *args: Any, tasks: Iterable[BaseOperator] | None = None, **_: Any) -> None:
        """Takes Airflow 3's (ti, tasks) and Airflow 2's (dag_run, execution_date, tasks)."""
        if tasks is None:
            tasks = args[min(len(args), 3) - 1]
        self._skip_ids(tuple(task.task_id for task in tasks if isinstance(task, BaseOperator)))

    def _skip_ids(self, task_ids: tuple[str, ...]) -> None:
        self._decide("skip", None, task_ids)

    def skip_all_except(self, ti: "TaskInstance", branch_task_ids: Choice) -> None:
        self.log.info("Following branch %s", branch_task_ids)
        chosen = _chosen_tasks(ti, branch_task_ids)
        self._decide("branch", branch_task_ids, skips.unchosen(ti.topology, ti.task_id, chosen))

    def _decide(self, how: HowDecided, returned: object, skipped: tuple[str, ...]) -> None:
        for task_id in skipped:
            self.log.info("Marking task %s as SKIPPED", task_id)
        ti = get_current_context()["ti"]
        shown = masked(repr(returned))
        shown = shown if len(shown) <= _LONGEST_SHOWN else shown[:_LONGEST_SHOWN] + "..."
        ti.decision = Decided(how, shown, (*(ti.decision.skips if ti.decision else ()), *skipped))


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Choice) -> Choice:
        if isinstance(branches_to_execute, Iterable) and not isinstance(branches_to_execute, str | list | tuple | set):
            branches_to_execute = list(branches_to_execute)
        self.skip_all_except(context["ti"], branches_to_execute)
        return branches_to_execute


class BaseBranchOperator(BaseOperator, BranchMixIn):
    def choose_branch(self, context: Context) -> Choice:
        """Returns the ids of the tasks or task groups to follow. Every other task directly downstream is skipped."""
        raise NotImplementedError(f"{self.task_type} has no choose_branch method.")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))


def _chosen_tasks(ti: "TaskInstance", choice: Any) -> set[str]:
    is_several = isinstance(choice, Iterable) and not isinstance(choice, str)
    names: list[Any] = [] if choice is None else list(choice) if is_several else [choice]
    if not all(isinstance(name, str) for name in names):
        raise AirflowException(
            f"Branch callable must return a task id, a list of task ids or None, but returned {choice!r}. "
            + _valid_choices(ti)
        )
    dag, children = ti.task.dag, set(ti.topology.downstream[ti.task_id])
    allowed = children if settings.flag("turnout", "strict_branch_targets") else ti.topology.tasks.keys()
    chosen: set[str] = set()
    invalid = []
    for name in names:
        group = dag.task_group_dict.get(name)
        targets = {task.task_id for task in group.roots} if group else {name}
        # The branch may be upstream of only some of a group's first tasks, and a group may be empty.
        if targets and targets.isdisjoint(allowed):
            invalid.append(name)
        chosen |= targets & allowed
    if invalid:
        found = ", ".join(map(repr, sorted(set(invalid))))
        raise AirflowException(
            f"Branch callable must return valid task_ids. Invalid tasks found: {{{found}}}. "
            f"{_valid_choices(ti)}{_hint(ti, invalid[0], children)}"
        )
    return chosen


def _valid_choices(ti: "TaskInstance") -> str:
    children = sorted(ti.topology.downstream[ti.task_id])
    if not children:
        return f"{ti.task_id} has no downstream tasks to choose from."
    return f"The tasks directly downstream of {ti.task_id} are {listing([repr(child) for child in children], most=20)}."


def _hint(ti: "TaskInstance", name: str, children: set[str]) -> str:
    if name in ti.topology.tasks:
        return f" {name!r} is a task, but not one of them."
    if prefixed := sorted(child for child in children if child.endswith(f".{name}")):
        return f" A task in a group is named with its prefix: {prefixed[0]!r}."
    return did_you_mean(name, children)
