"""A connection as plain data, read from a URI, JSON or fields. No message here quotes a value that may be secret."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from msgspec import Struct, structs

from turnout.core.errors import UserError, did_you_mean

# A URI's query holds the whole extra under this key, if the extra has values that are not strings.
EXTRA_KEY = "__extra__"

_TEXT_FIELDS = ("conn_type", "description", "host", "schema", "login", "password")
_FIELDS = (*_TEXT_FIELDS, "port", "extra", "extra_dejson", "uri", "conn_id")
# The host may have a protocol of its own, as in http://https://example.com.
_URI = re.compile(r"(?:(?P<type>[A-Za-z][\w+.-]*):)?//(?:(?P<protocol>[A-Za-z][\w+.-]*://))?(?P<rest>.*)", re.DOTALL)
_ESCAPE_ADVICE = "In a password, write / as %2F, ? as %3F and # as %23, or give the connection as JSON."


class ConnectionRecord(Struct, frozen=True):
    conn_id: str
    conn_type: str | None = None
    description: str | None = None
    host: str | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = None
    port: int | None = None
    # A JSON object, as text.
    extra: str | None = None

    def fields(self) -> dict[str, Any]:
        """All fields except conn_id."""
        return {name: value for name, value in structs.asdict(self).items() if name != "conn_id"}


def from_text(conn_id: str, text: str) -> ConnectionRecord:
    return from_json(conn_id, text) if text.lstrip().startswith("{") else from_uri(conn_id, text)


def from_json(conn_id: str, text: str) -> ConnectionRecord:
    return from_fields(conn_id, json_object(text, "It"))


def from_fields(conn_id: str, fields: Mapping[str, Any]) -> ConnectionRecord:
    given = {name: value for name, value in fields.items() if value is not None}
    for name in given:
        if name not in _FIELDS:
            raise UserError(f"A connection has no field {name!r}.{did_you_mean(name, _FIELDS) or ' Put it in extra.'}")
    if given.pop("conn_id", conn_id) != conn_id:
        raise UserError("Its field conn_id names another connection. Remove that field.")
    if "extra" in given and "extra_dejson" in given:
        raise UserError("It has both extra and extra_dejson. Keep one.")
    extra = given.pop("extra_dejson", given.pop("extra", None))
    values: dict[str, Any] = {name: _text(name, given[name]) for name in _TEXT_FIELDS if name in given}
    if extra is not None:
        values["extra"] = (extra if isinstance(extra, str) else json.dumps(extra, default=str)) or None
    if "uri" not in given:
        values["conn_type"] = _normal_type(values.get("conn_type"))
        return ConnectionRecord(conn_id, port=_port(given.get("port")), **values)
    if clashing := sorted(given.keys() - {"uri", "description"}):
        raise UserError(f"It has both a URI and {clashing[0]}. Keep one.")
    return structs.replace(from_uri(conn_id, _text("uri", given["uri"])), **values)


def from_uri(conn_id: str, uri: str) -> ConnectionRecord:
    if not (match := _URI.fullmatch(uri.strip())):
        raise UserError("It is neither JSON nor a URI such as postgres://login:password@host:5432/database.")
    try:
        parts = urlsplit(f"//{match['rest']}")
        port = parts.port
    except ValueError:
        raise UserError(f"The host and port of its URI cannot be read. {_ESCAPE_ADVICE}") from None
    if "@" in parts.fragment or ("@" in parts.path and not parts.username and port is not None):
        raise UserError(f"Its URI has an @ after the host. {_ESCAPE_ADVICE}")
    host = unquote(parts.hostname or "")
    if "/" in host:
        # The host is a file path, so it must not be lowercased.
        host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0])
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return ConnectionRecord(
        conn_id,
        conn_type=_normal_type((match["type"] or "").lower()),
        host=host and (match["protocol"] or "") + host,
        schema=unquote(parts.path[1:]),
        login=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
        port=port,
        extra=query.get(EXTRA_KEY, json.dumps(query)) if query else None,
    )


def to_uri(record: ConnectionRecord) -> str:
    """Writes the URI exactly as Airflow does, since some hooks parse the text."""
    scheme = f"{record.conn_type.lower().replace('_', '-')}:" if record.conn_type else ""
    protocol, marker, host = (record.host or "").partition("://")
    if not marker or protocol == record.conn_type:
        protocol, marker, host = "", "", record.host or ""
    user = _escaped(record.login) + ("" if record.password is None else f":{_escaped(record.password)}")
    at = "@" if user or (record.port and not host) else ""
    port = f":{record.port}" if record.port else ""
    query = _query(record.extra) if record.extra else ""
    path = f"/{_escaped(record.schema)}" if record.schema or query else ""
    return f"{scheme}//{protocol}{marker}{user}{at}{_escaped(host)}{port}{path}{query}"


def json_object(text: str, subject: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{subject} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise UserError(f'{subject} must be a JSON object, such as {{"key": "value"}}.')
    return value


def _query(extra: str) -> str:
    try:
        fields = json_object(extra, "The extra")
    except UserError:
        fields = {}
    is_flat = fields and all(isinstance(value, str) for value in fields.values())
    return "?" + urlencode(fields if is_flat else {EXTRA_KEY: extra})


def _escaped(text: str | None) -> str:
    return quote(text or "", safe="")


def _normal_type(conn_type: str | None) -> str | None:
    name = (conn_type or "").strip().replace("-", "_")
    return "postgres" if name == "postgresql" else name or None


def _text(name: str, value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise UserError(f"Its {name} must be text. Put it in quotes.")
    return str(value)


def _port(value: object) -> int | None:
    if value is None or value == "":
        return None
    if not (digits := re.fullmatch(r"\s*([0-9]{1,5})(\.0)?\s*", str(value))) or int(digits[1]) > 65535:
        raise UserError(f"Its port must be a whole number up to 65535, but is {value!r}.")
    return int(digits[1])
