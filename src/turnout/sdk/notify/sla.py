"""What sla_miss_callback is given, and the e-mail about missed slas."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from turnout.sdk.notify import alerts, mail
from turnout.sdk.notify.notifier import BaseNotifier
from turnout.sdk.runtime import callables

if TYPE_CHECKING:
    from turnout.sdk.definition.dag import DAG
    from turnout.sdk.runtime.dag_run import DagRun
    from turnout.sdk.task_instance import TaskInstance


@dataclass(repr=False)
class SlaMiss:
    """It has the attributes of Airflow 2's model, and `run_id` and `why`."""

    dag_id: str
    task_id: str
    run_id: str
    execution_date: datetime
    timestamp: datetime
    why: str
    email_sent: bool = False
    notification_sent: bool = False

    @property
    def logical_date(self) -> datetime:
        return self.execution_date

    @property
    def description(self) -> str:
        return self.why

    def __repr__(self) -> str:
        return repr((self.dag_id, self.task_id, self.execution_date.isoformat()))


class SlaAlert(NamedTuple):
    dag: "DAG"
    run: "DagRun"
    slas: list[SlaMiss]
    # As in Airflow, all tasks of the run that have not succeeded.
    blocking_tis: "list[TaskInstance]"
    why: str

    def call(self, callback: Callable[..., Any]) -> Any:
        given = {
            "dag": self.dag,
            "task_list": self._lines(self.slas),
            "blocking_task_list": self._lines(self.blocking_tis),
            "slas": self.slas,
            "blocking_tis": self.blocking_tis,
        }
        if isinstance(callback, BaseNotifier):
            return callback(given | {"dag_run": self.run, "run_id": self.run.run_id, "why": self.why})
        more = {"why": self.why} if "why" in callables.signature(callback).parameters else {}
        return callback(*given.values(), **more)

    def send_email(self) -> None:
        """One e-mail goes to the addresses of all the tasks that are late."""
        emails = (vars(self.dag.get_task(each.task_id)).get("email") for each in self.slas)
        if addresses := sorted({each for email in emails if email for each in mail.get_email_address_list(email)}):
            facts = {
                "Run": html.escape(self.run.run_id),
                "Late": alerts.preformatted(self._lines(self.slas)),
                "Why": alerts.preformatted(self.why),
                "Not yet successful": alerts.preformatted(self._lines(self.blocking_tis)),
            }
            # Mail filters look for Airflow's words.
            alerts.deliver(addresses, f"SLA miss on DAG={self.dag.dag_id}", alerts.listed(facts))

    def _lines(self, tasks: "Sequence[SlaMiss | TaskInstance]") -> str:
        date = self.run.logical_date.isoformat()
        return "\n".join(f"{task_id} on {date}" for task_id in dict.fromkeys(each.task_id for each in tasks))
