"""Which database the settings name."""

import os
import re

from turnout import settings
from turnout.core.errors import UserError

VARIABLES = [
    settings.variable(section, "sql_alchemy_conn") + suffix
    for section in ("database", "core")
    for suffix in ("", "_CMD", "_SECRET")
]
_POSTGRES = ("postgres", "postgresql")


def postgres_url() -> str | None:
    """Returns None for SQLite. A SQLite URL is ignored, since it names Airflow's file, and ours is in the home."""
    url = settings.text("database", "sql_alchemy_conn")
    if not url or kind(url) == "sqlite":
        return None
    if not is_postgres(url):
        raise UserError(
            f"[database] sql_alchemy_conn names {kind(url) or 'no known kind of database'}. Turnout runs on SQLite, "
            "and on PostgreSQL with a URL such as postgresql://user:password@host/database."
        )
    return url


def may_be_meant_for_airflow() -> bool:
    """Whether this home was imported from an Airflow, and the URL is from the environment, which the two may share."""
    return bool(settings.text("turnout", "airflow_home")) and any(name in os.environ for name in VARIABLES)


def is_postgres(url: str) -> bool:
    return kind(url) in _POSTGRES


def kind(url: str) -> str:
    """The URL's scheme, without the driver."""
    scheme, found, _ = url.strip().partition("://")
    return scheme.partition("+")[0].lower() if found else ""


def with_hosts_in_query(url: str) -> str:
    """Rewrites libpq's way to name several hosts, `@one:5432,two:5432/name`, to SQLAlchemy's."""
    match = re.fullmatch(r"(\w[\w+]*://(?:[^@]*@)?)([^@/?]*,[^@/?]*)(/[^@?]*)?(?:\?([^@]*))?", url)
    if not match:
        return url
    start, hosts, name, query = match.groups("")
    return f"{start}{name or '/'}?{'&'.join(filter(None, [*(f'host={host}' for host in hosts.split(',')), query]))}"
