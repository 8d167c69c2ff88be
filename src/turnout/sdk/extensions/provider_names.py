"""Which provider package has a module, a connection type or a decorator, for telling a user what to install."""

import re
import sys

from turnout import interpreters

PREFIX = "apache-airflow-providers-"
# Turnout has its own version of this provider, since the real one works only inside Airflow.
BUILT_IN = (f"{PREFIX}standard",)

# These folders under airflow/providers hold several providers, and are not providers themselves.
FAMILIES = ("apache", "atlassian", "cncf", "common", "dbt", "ibm", "microsoft")

_BY_CONNECTION_TYPE = {
    **{name: name for name in ("databricks", "docker", "ftp", "http", "imap", "jdbc", "mongo", "mysql", "odbc")},
    **{name: name for name in ("oracle", "postgres", "redis", "sftp", "slack", "smtp", "snowflake", "sqlite", "ssh")},
    **dict.fromkeys(("aws", "athena", "emr", "redshift"), "amazon"),
    **dict.fromkeys(("google_cloud_platform", "gcpbigquery", "gcpcloudsql"), "google"),
    "kubernetes": "cncf-kubernetes",
    "mssql": "microsoft-mssql",
    "slackwebhook": "slack",
    "spark": "apache-spark",
    "trino": "trino",
    "wasb": "microsoft-azure",
}
BY_DECORATOR = {
    "docker": "docker",
    "kubernetes": "cncf-kubernetes",
    "kubernetes_cmd": "cncf-kubernetes",
    "pyspark": "apache-spark",
    "sftp_sensor": "sftp",
    "sql": "common-sql",
}
WELL_KNOWN = {*_BY_CONNECTION_TYPE.values(), *BY_DECORATOR.values()}


def normalized(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()


def of_connection_type(conn_type: str) -> str | None:
    return _BY_CONNECTION_TYPE.get(conn_type)


def of_module(module: str) -> str:
    first, *rest = module.removeprefix("airflow.providers.").split(".")
    return normalized("-".join([first, *rest[:1]]) if first in FAMILIES else first)


def how_to_install(provider: str) -> str:
    if interpreters.in_runtime():
        return f"Install the provider with: {sys.executable} -m pip install {PREFIX}{provider}"
    return f"Install the provider with: turnout providers install {provider}"
