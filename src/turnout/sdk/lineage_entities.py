"""The files and tables that Airflow 2's tasks name in `inlets` and `outlets`. They schedule nothing."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class File:
    template_fields = ("url",)

    url: str
    type_hint: str | None = None


@dataclass(kw_only=True)
class User:
    template_fields = ("email", "first_name", "last_name")

    email: str
    first_name: str | None = None
    last_name: str | None = None


@dataclass(kw_only=True)
class Tag:
    template_fields = ("tag_name",)

    tag_name: str


@dataclass(kw_only=True)
class Column:
    template_fields = ("name", "data_type", "description", "tags")

    name: str
    data_type: str
    description: str | None = None
    tags: list[Tag] = field(default_factory=list)


@dataclass(kw_only=True)
class Table:
    template_fields = ("cluster", "database", "name", "description", "columns", "owners", "tags", "extra")

    cluster: str
    database: str
    name: str
    description: str | None = None
    columns: list[Column] = field(default_factory=list)
    owners: list[User] = field(default_factory=list)
    tags: list[Tag] = field(default_factory=list)
    extra: dict[str, Any] = field(default_factory=dict)
    type_hint: str | None = None
