"""Reading files of named entries, as Airflow's export commands write them and as people then edit them."""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from turnout.core.errors import UserError
from turnout.secrets import connections
from turnout.secrets.connections import ConnectionRecord

T = TypeVar("T")

_ENV_LINE = re.compile(r"(?:export\s+)?(?P<name>[^=]*[^=\s])\s*=(?P<value>.*)")
_COMMENT = re.compile(r"\s+#")
_QUOTED = re.compile(r"(['\"])(.*)\1")
_URI = re.compile(r"[\w+.-]+://\S*")


class VariableRecord(NamedTuple):
    key: str
    value: str
    description: str | None = None


def read_variables(path: Path) -> dict[str, VariableRecord]:
    return read(path, "Variable", _variable)


def read_connections(path: Path) -> dict[str, ConnectionRecord]:
    return read(path, "connection", _connection, text_depth=2)


def read(path: Path, kind: str, convert: Callable[[str, Any], T], *, text_depth: int = 1) -> dict[str, T]:
    """Reads all entries, or raises. YAML scalars down to `text_depth` stay strings, since a password may be 007."""
    entries = {}
    for name, value in _entries(path, text_depth).items():
        try:
            entries[name] = convert(name, value)
        except UserError as error:
            raise UserError(f"{path}: the {kind} {name!r} cannot be read. {error}") from None
    return entries


def _variable(key: str, value: Any) -> VariableRecord:
    description = None
    if isinstance(value, dict) and "value" in value and value.keys() <= {"value", "description"}:
        value, description = value["value"], value.get("description")
    if not isinstance(description, str | None):
        raise UserError("Its description must be text. Put it in quotes.")
    text = value if isinstance(value, str) else json.dumps(value, indent=2, default=str)
    return VariableRecord(key, text, description)


def _connection(conn_id: str, value: Any) -> ConnectionRecord:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return connections.from_text(conn_id, value)
    if isinstance(value, dict):
        return connections.from_fields(conn_id, value)
    raise UserError("It must be a URI, or an object with fields such as conn_type and host.")


def _entries(path: Path, text_depth: int) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        # A file called just .env has no suffix.
        match path.name.lower().rpartition(".")[2]:
            # The exports of Variables and pools are JSON, whatever the file is called.
            case "env" if not decoded(data).lstrip().startswith("{"):
                entries: Any = _unique(_env_lines(decoded(data)))
            case "yaml" | "yml":
                entries = _yaml(data, text_depth)
            case _:
                entries = json.loads(data, object_pairs_hook=_unique)
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text, at byte {error.start}. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON: {error}." if error.doc.strip() else f"{path} is empty.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply.") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    if not isinstance(entries, dict):
        raise UserError(f"{path} must hold one object, with an entry for each name.")
    return entries


def decoded(data: bytes) -> str:
    """Decodes UTF-8, or the UTF-16 that PowerShell writes for `command > file`."""
    return data.decode(json.detect_encoding(data))


def _unique(pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    entries: dict[str, T] = {}
    for name, value in pairs:
        if name in entries and entries[name] != value:
            raise UserError(f"{name!r} is there twice, with different values. Keep one.")
        entries[name] = value
    return entries


def _env_lines(text: str) -> Iterable[tuple[str, str]]:
    """Nothing in a value is expanded, since passwords are full of $."""
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), start=1):
        if line and not line.startswith("#"):
            if not (match := _ENV_LINE.fullmatch(line)):
                raise UserError(f"line {number} is not of the form name=value.")
            if (value := _without_comment(match["value"])) is None:
                raise UserError(
                    f"line {number} has a # after a space, which Airflow takes as part of the value and other programs "
                    "as a comment. Put the value in quotes."
                )
            yield match["name"], quoted[2] if (quoted := _QUOTED.fullmatch(value)) else value


def _without_comment(text: str) -> str | None:
    """A comment may follow a value whose end is plain: a URI, JSON or text in quotes. None if it is not plain."""
    starts = [comment.start() for comment in _COMMENT.finditer(text)]
    for value in (text[:end].strip() for end in [*starts, len(text)]):
        if not starts or _QUOTED.fullmatch(value) or _URI.fullmatch(value) or _is_json_collection(value):
            return value
    return None


def _is_json_collection(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except ValueError:
        return False


def _yaml(data: bytes, text_depth: int) -> Any:
    import yaml

    def keep_as_text(node: yaml.Node, depth: int) -> None:
        if isinstance(node, yaml.ScalarNode) and not node.tag.endswith((":null", ":merge")):
            node.tag = "tag:yaml.org,2002:str"
        elif isinstance(node, yaml.MappingNode) and depth:
            _unique((str(key.value), yaml.serialize(value)) for key, value in node.value)
            for key, value in node.value:
                keep_as_text(key, 0)
                keep_as_text(value, depth - 1)

    try:
        loader = yaml.SafeLoader(data)
        if (root := loader.get_single_node()) is None:
            raise UserError("it is empty.")
        keep_as_text(root, text_depth)
        return loader.construct_document(root)
    except yaml.reader.ReaderError as error:
        raise UserError(f"it is not UTF-8 text, at position {error.position}. Save it as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's message would quote the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"line {line} is not valid YAML: {error.problem}.") from None
    except ValueError as error:
        raise UserError(f"it has a date that does not exist: {error}. Put it in quotes.") from None
