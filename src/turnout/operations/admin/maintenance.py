"""Connecting to, resetting, copying and cleaning the database."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from turnout.control import owners
from turnout.core.errors import UserError, did_you_mean, listing
from turnout.core.records import SCHEDULER
from turnout.store import cleanup, ownership, transfer
from turnout.store.cleanup import HistoryKind
from turnout.store.db import address
from turnout.store.db.database import Database, DatabaseUnavailable

_ALIASES = {"dataset_event": HistoryKind.ASSET_EVENTS, "serialized_dag": HistoryKind.VERSIONS}
# Airflow's tables whose rows are, here, part of a run.
_PARTS_OF_RUNS = ("task_instance", "task_instance_history", "task_reschedule", "task_fail", "trigger")
_ABSENT = (
    *("callback_request", "celery_taskmeta", "celery_tasksetmeta", "dag", "deadline", "import_error", "job"),
    *("session", "sla_miss"),
)
# libpq gives no code for a refused connection, only the server's words.
_WRONG_LOGIN = re.compile(r"authentication failed|no password supplied|pg_hba\.conf|\" does not exist|no such database")
_WAIT_SECONDS = 0.5


def connect(retries: int, pause: float, on_retry: Callable[[str], object]) -> Database:
    """Opens the database, which creates or migrates it. Tries again while it is unavailable."""
    for _ in range(retries):
        try:
            return Database()
        except DatabaseUnavailable as error:
            on_retry(f"{error} Trying again in {pause:g} s.")
            time.sleep(pause)
    return Database()


def await_database(on_wait: Callable[[str], object], *, has_worked: bool) -> None:
    """Returns once PostgreSQL takes writes. A login that has never worked and is refused is not waited for."""
    said = None
    if has_worked:
        # The trouble may be one that connecting does not show, such as a full disk.
        time.sleep(_WAIT_SECONDS)
    while address.postgres_url():
        try:
            return Database().close()
        except DatabaseUnavailable as error:
            if not has_worked and _WRONG_LOGIN.search(str(error)):
                raise
            if str(error) != said:
                on_wait(f"{(said := str(error))} Waiting for it.")
            time.sleep(_WAIT_SECONDS)
    return None


def reset(db: Database) -> None:
    with _exclusive_use(db):
        cleanup.erase(db)


def copy(url: str) -> dict[str, int]:
    if not address.is_postgres(url):
        raise UserError("Give the URL of a PostgreSQL database, such as postgresql://user:password@host/database.")
    if address.postgres_url():
        raise UserError("The settings name PostgreSQL already. To copy from SQLite, unset [database] sql_alchemy_conn.")
    with Database() as source, _exclusive_use(source), Database(url) as target:
        return transfer.copy(source, target)


@contextmanager
def _exclusive_use(db: Database) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            # The scheduler's lock is held to the end, so that no scheduler starts meanwhile.
            stack.enter_context(owners.only_scheduler())
            is_running = owners.is_alive(SCHEDULER)
        except UserError:
            is_running = True
        if is_running:
            raise UserError(f"A scheduler is running for {db.name}. Stop it first.")
        if any(map(owners.is_alive, ownership.owners(db))):
            raise UserError(f"Another command is running a DAG on {db.name}. Wait for it, or stop it first.")
        yield


def kinds_to_clean(names: Iterable[str]) -> tuple[set[HistoryKind], list[str]]:
    """Maps Airflow's table names to kinds of rows. Also returns a remark on each table that cannot be cleaned."""
    known, wanted = {kind.value: kind for kind in HistoryKind} | _ALIASES, list(names)
    kinds, remarks = {known[name] for name in wanted if name in known}, []
    for name in wanted:
        if name in _ABSENT:
            remarks.append(f"Turnout keeps no history in {name}.")
        elif name not in (*known, *_PARTS_OF_RUNS):
            choices = f" There are {listing(list(HistoryKind), most=len(HistoryKind))}."
            hint = did_you_mean(name, [*known, *_PARTS_OF_RUNS]) or choices
            raise UserError(f"There is no table {name!r}.{hint}")
        elif name in _PARTS_OF_RUNS and HistoryKind.RUNS not in kinds:
            remarks.append(f"The rows of {name} go only with their run. Add {HistoryKind.RUNS} to --tables.")
    return kinds, remarks
