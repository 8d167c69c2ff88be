"""How Celery reaches the broker, by Airflow's settings: its URLs, TLS, and the transport's options."""

import itertools
import json
import os
import re
import ssl
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

from turnout import setting_names, settings
from turnout.core.errors import UserError

_TRANSPORT = "celery_broker_transport_options"
_TIMEOUTS = {"socket_timeout": 10, "socket_connect_timeout": 10}
_REDIS, _RABBITMQ = ("redis", "rediss", "sentinel"), ("amqp", "amqps", "pyamqp")


def configuration() -> dict[str, Any]:
    """The URL may be several, separated by semicolons, of which Celery uses the first that answers."""
    if not (url := settings.text("celery", "broker_url").strip()):
        raise UserError("Set [celery] broker_url, such as redis://host:6379/0 or amqp://user:password@host.")
    scheme, options = url.partition("://")[0], _transport_options()
    if scheme == "sentinel" and "master_name" not in options:
        raise UserError(f"With Sentinel, set [{_TRANSPORT}] master_name.")
    plain = {"broker_url": url, "broker_transport_options": options}
    if not settings.flag("celery", "ssl_active") and scheme not in ("rediss", "amqps"):
        return plain
    if scheme not in (*_REDIS, *_RABBITMQ):
        raise UserError("[celery] ssl_active is set, but only Redis and RabbitMQ can be reached with TLS.")
    return plain | (_redis_tls(url) if scheme in _REDIS else _rabbitmq_tls(url))


def _transport_options() -> dict[str, Any]:
    keys = {key for section, key in settings.names() if section == _TRANSPORT}
    keys -= {key + suffix for _, key in setting_names.SENSITIVE for suffix in ("_cmd", "_secret")}
    options = {key: _option(key, text) for key in keys if (text := settings.text(_TRANSPORT, key))}
    if "sentinel_kwargs" in options:
        # With these, the Sentinels get none of the other options.
        options["sentinel_kwargs"] = _TIMEOUTS | options["sentinel_kwargs"]
    return _TIMEOUTS | options


def _option(key: str, text: str) -> Any:
    if key != "sentinel_kwargs" and not text.startswith(("{", "[")):
        return settings.typed(text)
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict if key == "sentinel_kwargs" else dict | list):
        raise UserError(f'The setting [{_TRANSPORT}] {key} must be JSON, such as {{"password": "..."}}.')
    return value


def _redis_tls(url: str) -> dict[str, Any]:
    from kombu.utils.url import parse_url

    options = {"ssl_cert_reqs": ssl.CERT_REQUIRED, **{f"ssl_{name}": path for name, path in _tls_files().items()}}
    # kombu would let the URL's ssl_ options replace all of ours, so they are taken out of it and added here.
    options |= parse_url(url.partition(";")[0]).get("ssl", {})
    options.setdefault("ssl_check_hostname", bool(options["ssl_cert_reqs"]))
    return {"broker_url": re.sub(r"(?<=[?&])ssl_\w+=[^&;]*&?", "", url), "broker_use_ssl": options}


def _rabbitmq_tls(url: str) -> dict[str, Any]:
    options = {"cert_reqs": ssl.CERT_REQUIRED, **_tls_files()}

    def in_turn(urls: Iterable[str]) -> Iterator[str]:
        """The name in a certificate is checked only against `server_hostname`, which must follow a failover."""
        for each in itertools.cycle(urls):
            options["server_hostname"] = urlsplit(each).hostname or "localhost"
            yield each

    next(in_turn(url.split(";")))
    return {"broker_use_ssl": options, "broker_failover_strategy": in_turn}


def _tls_files() -> dict[str, Any]:
    files = {
        "ca_certs": settings.text("celery", "ssl_cacert"),
        "certfile": settings.text("celery", "ssl_cert"),
        "keyfile": settings.text("celery", "ssl_key"),
    }
    for path in filter(None, files.values()):
        if not os.access(path, os.R_OK):
            raise UserError(f"{path}, which [celery] names for TLS, cannot be read.")
    return {name: path for name, path in files.items() if path}
