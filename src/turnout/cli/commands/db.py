"""`turnout db ...`."""

import copy
from datetime import datetime

import click

from turnout.cli import groups, options
from turnout.cli.render import output
from turnout.core.errors import UserError, listing
from turnout.operations.actor import Actor
from turnout.operations.admin import maintenance
from turnout.store import cleanup
from turnout.store.cleanup import HistoryKind
from turnout.store.db.database import Database


@click.group(cls=groups.Verbose)
def db() -> None:
    """Check, upgrade, copy, clean and reset the database."""


@db.command()
def migrate() -> None:
    """Make the database, or bring it up to date. Every other command does so too."""
    with Database() as database:
        output.note(f"{database.name} is up to date, in format {database.revision()}.")


for old_name in ("init", "upgrade"):
    alias = copy.copy(migrate)
    alias.name, alias.hidden = old_name, True
    db.commands[old_name] = alias


@db.command()
@click.option("--retry", type=click.IntRange(min=0), default=0, help="How many more times to try.")
@click.option("--retry-delay", type=click.FloatRange(0, 86400), default=1, help="Seconds between tries.")
def check(retry: int, retry_delay: float) -> None:
    """Exit with 0 if the database can be used, and with 1 if not."""
    with maintenance.connect(retry, retry_delay, output.note) as database:
        output.note(f"{database.name} can be used.")


@db.command("check-migrations")
@click.option("-t", "--migration-wait-timeout", "seconds", type=click.IntRange(min=0), default=60, help="In seconds.")
def check_migrations(seconds: int) -> None:
    """Wait until the database is up to date, and exit with 1 if it does not get there."""
    with maintenance.connect(seconds, 1, output.note) as database:
        output.note(f"{database.name} is up to date, in format {database.revision()}.")


@db.command()
@options.yes
@options.accepted("-s", "--skip-init", is_flag=True)
def reset(yes: bool) -> None:
    """Delete everything in the database. DAG files and logs stay."""
    with Database() as database:
        if not yes:
            output.confirm(f"Delete every run, Variable, connection and pool in {database.name}?")
        maintenance.reset(database)
        output.note(f"{database.name} is empty.")


@db.command("copy")
@click.argument("url")
@options.output
def copy_to(url: str, form: str) -> None:
    """Copy the home's SQLite database to an empty PostgreSQL one, and check that all of it arrived.

    The SQLite file is left as it is.
    """
    counts = maintenance.copy(url)
    output.show([{"table": table, "rows": count} for table, count in counts.items() if count], form)
    output.note("Everything is copied and verified. To use the copy, set [database] sql_alchemy_conn to its URL.")


@db.command()
@click.option("--clean-before-timestamp", "date", type=options.DATE, required=True, help="Keep what ended since then.")
@click.option("-t", "--tables", default=",".join(HistoryKind), show_default=True, help="Separated by commas.")
@click.option("--logs", "with_logs", is_flag=True, help="Also remove the log files of those runs from this machine.")
@click.option("--dry-run", is_flag=True, help="Only count, and list the log files.")
@click.option("--batch-size", type=click.IntRange(1, 10**6), default=100, help="How many runs in one transaction.")
@options.yes
@options.output
@options.accepted("--skip-archive", is_flag=True)
def clean(date: datetime, tables: str, with_logs: bool, dry_run: bool, batch_size: int, yes: bool, form: str) -> None:
    """Delete old runs, and what only they used. Nothing is archived, and log files stay unless --logs is given.

    Unfinished runs are kept, as is each DAG's last scheduled run. The scheduler can go on running.
    """
    # Only this command needs it, and it is slow to import.
    from turnout.operations.logs import old_logs

    kinds, remarks = maintenance.kinds_to_clean(filter(None, map(str.strip, tables.split(","))))
    output.note(*remarks)
    before, failures = date.timestamp(), []
    with Database() as database:
        logs = old_logs.find(database, before) if with_logs else []
        if dry_run:
            counts = cleanup.count(database, before, kinds)
            output.note(*(f"Would remove {log}" for log in logs), "This is a dry run, and deletes nothing.")
        else:
            if not yes:
                _confirm_cleaning(cleanup.count(database, before, kinds), len(logs))
                # A run may have been cleared while the question stood.
                logs = sorted(set(logs).intersection(old_logs.find(database, before))) if logs else []
            counts = cleanup.clean(database, before, kinds, batch_size)
            failures = old_logs.remove(logs)
            if deleted := [f"{count:,} of {kind}" for kind, count in counts.items() if count]:
                details = f"Deleted {', '.join(deleted)}, from before {date.isoformat()}."
                Actor.command_line().audit(database, "cleaned the database", details=details)
    files = {"log files": len(logs) - len(failures)} if with_logs else {}
    output.show([{"table": kind, "rows": count} for kind, count in (*counts.items(), *files.items())], form)
    if failures:
        raise UserError("\n".join(failures))


def _confirm_cleaning(counts: dict[HistoryKind, int], logs: int) -> None:
    rows = [f"{count:,} of {kind}" for kind, count in counts.items() if count]
    parts = [f"these rows for good: {listing(rows, most=len(rows))}"] if rows else []
    if parts := parts + ([f"{logs:,} log file(s)"] if logs else []):
        output.confirm(f"Delete {', and '.join(parts)}?")
