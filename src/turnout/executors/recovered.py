"""Tasks that have outlived the scheduler which started them. They are found by their receipts."""

import contextlib
import os
import signal
import time
from functools import partial
from typing import TYPE_CHECKING

from turnout.control.status_files import POLL_SECONDS
from turnout.core import events, reasons
from turnout.core.events import TaskInstanceRecord
from turnout.executors.local import Attempt
from turnout.runner.ipc import status_file
from turnout.runner.ipc.protocol import TaskResult

if TYPE_CHECKING:
    from turnout.scheduler.run_driver import RunDriver


def adopt_all(run: "RunDriver", running: list[TaskInstanceRecord]) -> None:
    path_of = partial(run.services.receipts.path, run.record.id, run.core.topology)
    wanted = {path_of(instance.key, instance.launch): instance for instance in running}
    for receipt in run.services.receipts.of_runs(run.record.id.__eq__):
        if receipt in wanted:
            continue
        if (sighting := status_file.read(receipt)).is_alive and not sighting.result:
            # Its owner died between deciding to stop it and doing so.
            RecoveredAttempt(run, receipt, None).stop()
        else:
            status_file.remove(receipt)
    for receipt, instance in wanted.items():
        run.occupy(instance.key, RecoveredAttempt(run, receipt, instance))


class RecoveredAttempt(Attempt):
    def __init__(self, run: "RunDriver", receipt: str, instance: TaskInstanceRecord | None) -> None:
        key, try_number = (instance.key, instance.try_number) if instance else (None, 0)
        super().__init__(run, run.services.log_path(run.record, key, try_number), str(key or run.record.dag_id))
        self._receipt = receipt
        self._launched = instance and (instance.key, instance.launch)
        self._started_at = (instance and instance.started_at) or 0.0
        self._group: int | None = None
        self._failure: reasons.Failure = reasons.Lost()
        loop = self._services.loop
        if key and (timeout := run.core.topology.tasks[key.task_id].timeout):
            self._timers.append(
                loop.call_later(timeout + self._services.cleanup_seconds, partial(self._overrun, timeout))
            )
        loop.call_later(0, self._look)

    def kill(self) -> None:
        self._kill_group()

    def _terminate(self) -> None:
        self._services.batch.after_commit(partial(status_file.send_signal, self._receipt, signal.SIGTERM))

    def _kill_group(self) -> None:
        if self._group:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._group, signal.SIGKILL)

    def _overrun(self, timeout: float) -> None:
        self._failure = reasons.Overran(timeout)
        self.kill()

    def _look(self) -> None:
        sighting = status_file.read(self._receipt)
        if sighting.is_alive:
            self._group = sighting.pid
            if self._was_stopped or not sighting.result:
                self._services.loop.call_later(POLL_SECONDS, self._look)
                return
        self._was_stopped |= not sighting.result
        if self._launched and sighting.result:
            self._run.end_try(*self._launched, sighting.result)
        elif self._launched:
            self._run.end_try(*self._launched, TaskResult(self._unreported(sighting)), unreported=True)
        self._services.batch.after_commit(partial(status_file.remove, self._receipt))
        self._close()

    def _unreported(self, sighting: status_file.LaunchStatus) -> events.Outcome:
        # Receipts are not synced, so after a power cut an empty one proves nothing. A missing one is elsewhere.
        booted_at = time.time() - time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
        if sighting.exists and not sighting.pid and self._started_at > booted_at:
            return events.NeverStarted()
        if self._group and isinstance(self._failure, reasons.Lost):
            return events.Failed(reasons.Died(None))
        return events.Failed(self._failure)
