"""Runs one piece of work, such as a try or a callback, in the process that was forked for it."""

import contextlib
import logging
import os
from functools import cache, partial

from msgspec.structs import replace

from turnout.core.events import Failed, TaskInstanceRecord
from turnout.core.records import RunRecord
from turnout.core.states import RunState, TaskState
from turnout.core.task_requests import ListTasks
from turnout.runner import loader, logs
from turnout.runner.ipc import protocol, status_file
from turnout.runner.ipc.connection import SupervisorConnection
from turnout.runner.libraries import entropy
from turnout.runner.loader import Dags
from turnout.runner.task import callbacks, explanations
from turnout.runner.task.task_runner import TaskRunner, raised
from turnout.sdk import parsing_context
from turnout.sdk.definition import pinned_code, scope
from turnout.sdk.definition.dag import DAG
from turnout.sdk.definition.freeze import RUN_CALLBACKS
from turnout.sdk.exceptions import AirflowException, DagNotFound
from turnout.sdk.runtime import client
from turnout.sdk.runtime.context import Context
from turnout.sdk.runtime.dag_run import DagRun
from turnout.sdk.task_instance import TaskInstance

log = logging.getLogger("airflow.task")


def do(work: protocol.Work, connection: SupervisorConnection, dags: Dags, given: DAG | None) -> None:
    entropy.reseed()
    if isinstance(work, protocol.WatchTriggers):
        from turnout.runner import triggerer

        return triggerer.serve(connection, loader.load(work.file, given)[0] if work.file else dags)
    if isinstance(work, protocol.AskTimetable):
        from turnout.runner import timetables

        assert work.file is not None
        with logs.capped(f"The timetable of {work.dag_id}"):
            dags, loaded = loader.load(work.file, given)
            planned = protocol.Planned(error=loaded.error) if loaded.error else timetables.plan(work, dags)
        return connection.send(planned)
    if isinstance(work, protocol.AskDeadlines):
        from turnout.runner import deadlines

        with logs.capped(f"A deadline of {work.run.dag_id}"):
            return connection.send(deadlines.times(work, dags, given))
    if isinstance(work, protocol.AskResources):
        with logs.capped("task_instance_mutation_hook"):
            return connection.send(_resources(work, dags, given))
    if isinstance(work, protocol.TaskTest):
        from turnout.runner.task_test import rendering

        return connection.send(rendering.render(work, connection.request))
    if isinstance(work, protocol.AskPreview):
        from turnout.runner import previews

        return connection.send(previews.answer(work))
    if isinstance(work, protocol.LookUp):
        from turnout.runner import secret_lookup

        return connection.send(secret_lookup.look_up(work))
    connection.work = work
    try:
        if isinstance(work, protocol.RunTry) and work.status_path:
            connection.status_file = status_file.claim(work.status_path)
        connection.socket_lock = logs.redirect(work.log)
        if work.import_error:
            raise ImportError(work.import_error)
        parsing_context.set_for_try(work.run.dag_id, work.instance.task_id if work.instance else None)
        if work.file:
            dags, loaded = loader.load(work.file, given)
            if loaded.error:
                raise ImportError(loaded.error)
        if isinstance(work, protocol.RunCallback):
            return _run_callback(work, dags)
        ti = _set_up(work.run, work.instance, work.log, dags)
        ti.inputs = work.inputs
        if (placement := pinned_code.placement) and placement.is_copy:
            log.info("%s does not hold this run's version of the code, so it runs in %s", *placement.roots[1::-1])
    except status_file.LaunchCancelled:
        return None
    except Exception as error:
        log.exception("The task could not be set up.")
        if isinstance(work, protocol.RunTry):
            connection.send_result(protocol.TaskResult(Failed(replace(raised(error), in_set_up=True))))
        return None
    return TaskRunner(ti, connection, work).run()


def _set_up(run: RunRecord, instance: TaskInstanceRecord, log_path: str, dags: Dags) -> TaskInstance:
    if run.dag_id not in dags:
        raise DagNotFound(
            f"Imported again for this task, the file no longer defines the DAG {run.dag_id}, or a policy refuses it."
        )
    dag, topology = dags[run.dag_id]
    ti = TaskInstance.of(instance, DagRun.of(run, dag))
    ti.task, ti.topology, ti.log_filepath = dag.get_task(instance.task_id), topology, log_path
    ti.context = scope.task_context = Context.of(ti)
    return ti


def _resources(work: protocol.AskResources, dags: Dags, given: DAG | None) -> protocol.TaskResources:
    from turnout.runner.task import mutation_hook

    error = None
    if work.file:
        dags, loaded = loader.load(work.file, given)
        error = loaded.error

    def set_up(instance: TaskInstanceRecord) -> TaskInstance:
        if error:
            raise ImportError(error)
        return _set_up(work.run, instance, os.devnull, dags)

    return protocol.TaskResources(tuple(mutation_hook.resources_for(each, set_up) for each in work.instances))


def _run_callback(work: protocol.RunCallback, dags: Dags) -> None:
    if work.instance:
        ti = _set_up(work.run, work.instance, work.log, dags)
        log.error("The try failed: %s.", work.cause)
        # The task may have died while rendering its templates, and its callback must still run.
        with contextlib.suppress(Exception):
            ti.task.render_template_fields(ti.context)
        ti.context["exception"] = AirflowException(f"The try failed: {work.cause}.")
        return callbacks.call_for_state(ti, work.instance.state, work.instance.reason)
    dag = dags[work.run.dag_id].dag
    if work.missed:
        from turnout.runner import deadlines

        return deadlines.alert(dag, work.run, work.missed)
    instances = [
        each
        for each in client.request(ListTasks(dag.dag_id, work.run.run_id), list[TaskInstanceRecord])
        if dag.has_task(each.task_id)
    ]
    # The callback gets the context of the task that failed last or, if none failed, that ended last.
    last = max(instances, key=lambda each: (each.state is TaskState.FAILED, each.ended_at or 0), default=None)
    if last:
        values = _set_up(work.run, last, work.log, dags).context
    else:
        values = Context(dag=dag, dag_run=DagRun.of(work.run, dag), run_id=work.run.run_id)
    values["reason"] = work.cause
    explained = cache(partial(explanations.of_run, work.run))
    values._provide("why", lambda _: explained().text)
    if work.run.state is RunState.FAILED:
        values._provide("exception", lambda _: explanations.root_exception(explained()))
    return callbacks.call(getattr(dag, RUN_CALLBACKS[work.run.state]), values)
