"""The fork server, and the main function of every process that is forked from it."""

import contextlib
import gc
import importlib
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from turnout import compat, dag_folder, extensions, settings
from turnout.core.errors import UserError
from turnout.core.records import DagFile
from turnout.runner import dispatch, loader, logs, raw_output, upgrade_guard, warm_up
from turnout.runner.forking import children, exit_hooks
from turnout.runner.ipc.channel import Closed
from turnout.runner.ipc.connection import SupervisorConnection, remember_environment
from turnout.runner.ipc.protocol import (
    PROTOCOL,
    Fork,
    Hello,
    Imported,
    Load,
    Loaded,
    Preload,
    Preloaded,
    Preloading,
    Refusal,
    RunCallback,
    RunTry,
    Shared,
    WatchTriggers,
    Work,
    mismatch,
)
from turnout.runner.libraries import usage
from turnout.runner.libraries.preloaded import Conflict, libraries
from turnout.sdk.definition.dag import DAG
from turnout.sdk.runtime import client

# With so many, files are loaded to be checked and not to be run. `turnout run` inspects only one.
_MANY_INSPECTIONS = 4
_PR_SET_CHILD_SUBREAPER = 36


def main(descriptor: int, given: DAG | None = None) -> NoReturn:
    """Every forked process exits here, by os._exit, so that it does not clean up what it inherited."""
    status = 0
    # This keeps the DAGs alive until the exit. Freeing them would make each task write to all their memory pages.
    loads: list[tuple[loader.Dags, Loaded]] = []
    try:
        _prepare()
        if _greet(connection := SupervisorConnection(descriptor)):
            _serve_forks(connection, given, loads)
    except Closed:
        pass
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        children.flush_streams()
        raw_output.settle()
        os._exit(status)


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if os.getppid() == 1 and sys.platform == "linux":
        _adopt_orphans()
    remember_environment()
    settings.export_airflow_home()
    logs.configure()
    compat.install()
    upgrade_guard.install()
    exit_hooks.forget()
    warm_up.run()
    # Every DAG process needs this result, and inherits it from the cache.
    extensions.has_entry_points(extensions.POLICY_GROUP)
    libraries.install()


def _greet(connection: SupervisorConnection) -> bool:
    """Returns whether the supervisor speaks our protocol. One of protocol 1 sends no Hello."""
    connection.send(Hello(PROTOCOL))
    # A longer read could take in a Fork too, and would lose the socket that comes with it.
    while not connection.channel.inbox:
        connection.channel.read(most=1)
    first = connection.channel.receive()
    if problem := mismatch(running=first.protocol if isinstance(first, Hello) else 1, installed=PROTOCOL):
        print(problem, file=sys.stderr)
    return not problem


def _adopt_orphans() -> None:
    """In a container with no init, what tasks leave behind would otherwise stay as zombies."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _serve_forks(own: SupervisorConnection, given: DAG | None, loads: list[tuple[loader.Dags, Loaded]]) -> None:
    dags: loader.Dags = {}
    root = ""
    inspections = 0

    def before_fork(message: Fork) -> None:
        nonlocal inspections
        inspections += message.inspects
        if message.inspects and inspections == _MANY_INSPECTIONS:
            # Importing these takes longer than inspecting a file does.
            for name in ("turnout.compat.uses", "turnout.sdk.static_analysis.facts"):
                importlib.import_module(name)
            gc.freeze()
        if message.listeners:
            from turnout.runner.listeners import sharing

            own.send(Shared(sharing.share(message.listeners, root)))
            _report_imports(own)
            gc.freeze()

    while connection := children.serve(own, before_fork):
        client.connect(connection.request)
        message = connection.channel.receive()
        if isinstance(message, Preload):
            if not _preload(message, own := connection):
                return None
            continue
        if not isinstance(message, Load):
            assert isinstance(message, Work)
            try:
                dispatch.do(message, connection, dags, given)
            finally:
                if isinstance(message, RunTry | RunCallback | WatchTriggers):
                    exit_hooks.run()
            return usage.report_if_slow(connection.send)
        if not message.file.text and message.file.path == str(extensions.plugins_folder()):
            return _survey_plugins(message.file, connection)
        with logs.capped(message.file.path):
            libraries.raises = True
            dags, loaded = loader.load_to_share(message.file, given, connection)
            libraries.raises = False
        libraries.conflict = libraries.conflict or usage.later_conflict(_own_code(message.file, loaded))
        if _report_imports(connection):
            return None
        loads.append((dags, loaded))
        children.flush_streams()
        may_run_tasks = not message.inspect or inspections < _MANY_INSPECTIONS
        if message.inspect and not loaded.error:
            _send_with_facts(connection, dags, loaded, apart=may_run_tasks and not loaded.unforkable)
        else:
            connection.send(loaded)
        if loaded.error or loaded.unforkable:
            return None
        if may_run_tasks:
            loader.warm(dags.values())
        libraries.look_at_path()
        _report_imports(connection)
        own, root = connection, message.file.root
    return None


def _survey_plugins(file: DagFile, connection: SupervisorConnection) -> None:
    from turnout.runner import plugin_survey

    libraries.raises = True
    with logs.capped(file.path), contextlib.suppress(Conflict):
        found = plugin_survey.survey(file, partial(loader.announce, connection))
    connection.send(Imported((), conflict=libraries.conflict) if libraries.conflict else found)


def _preload(message: Preload, connection: SupervisorConnection) -> bool:
    """Returns whether this process can now serve as a fork server."""
    from turnout.runner.forking.preloading import Preloader

    preloader, refusals = Preloader(unshared := list(message.unshared), message.in_order), list[Refusal]()
    for name in message.modules:
        connection.send(Preloading(name))
        if refusal := preloader.load(name):
            refusals.append(refusal)
            unshared += [name] * refusal.spreads
            if refusal.spoils:
                break
    refusals = [each for each in refusals if each.module not in libraries.by_module]
    if is_fit := not any(each.spoils for each in refusals):
        # A library that registers a class with an ABC empties the caches of isinstance().
        warm_up.run()
    connection.send(Preloaded(tuple(refusals), tuple(preloader.files_read)))
    return is_fit


def _own_code(file: DagFile, loaded: Loaded) -> Iterator[str]:
    yield file.text
    for stamp in loaded.files_read:
        if stamp.path.endswith(".py") and stamp.size > 0:
            with contextlib.suppress(UserError):
                yield dag_folder.read(stamp.path, file.root).text


def _report_imports(connection: SupervisorConnection) -> bool:
    """Returns whether there is a conflict."""
    if imported := usage.report():
        connection.send(imported)
    return bool(imported and imported.conflict)


def _send_with_facts(connection: SupervisorConnection, dags: loader.Dags, loaded: Loaded, *, apart: bool) -> None:
    def send() -> None:
        from turnout.compat.uses import unavailable_names
        from turnout.sdk.static_analysis.facts import facts_of

        names = unavailable_names()
        facts = tuple(replace(facts_of(each.dag), unavailable=names) for each in dags.values())
        connection.send(replace(loaded, facts=facts))

    # Static analysis leaves imports and garbage behind, which would slow every later fork of this process.
    if not (apart and children.done_in_child(send)):
        send()


if __name__ == "__main__":
    os.setsid()
    # Ignoring SIGINT for a moment drops a pending Ctrl-C, which was meant for the scheduler.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    main(int(sys.argv[1]))
