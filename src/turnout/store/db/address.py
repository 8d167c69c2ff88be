"""Which database the settings name."""

from turnout import settings
from turnout.core.errors import UserError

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


def is_postgres(url: str) -> bool:
    return kind(url) in _POSTGRES


def kind(url: str) -> str:
    """The URL's scheme, without the driver."""
    scheme, found, _ = url.strip().partition("://")
    return scheme.partition("+")[0].lower() if found else ""
