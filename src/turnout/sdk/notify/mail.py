"""Sending e-mail, by the settings in [email] and [smtp]."""

import logging
import mimetypes
import re
import smtplib
import ssl
from collections.abc import Iterable, Mapping
from email.message import EmailMessage, Message
from email.utils import formatdate, getaddresses, make_msgid
from pathlib import Path
from typing import Any, NamedTuple

from turnout import settings
from turnout.sdk.exceptions import AirflowConfigException
from turnout.sdk.runtime import secrets
from turnout.sdk.runtime.connection import Connection
from turnout.sdk.utils.helpers import import_string, to_boolean

log = logging.getLogger("airflow.task")

Addresses = str | Iterable[str]


class NoMailServer(AirflowConfigException):
    pass


class _Server(NamedTuple):
    host: str
    port: int
    uses_ssl: bool
    starts_tls: bool
    user: str
    password: str
    sender: str
    ssl_context: str
    timeout: float
    retries: int
    # The connection's extra, if it asks for OAuth2.
    oauth2: Mapping[str, Any] | None = None


def send_email(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Hands the message to [email] email_backend."""
    return import_string(settings.text("email", "email_backend"))(
        ", ".join(get_email_address_list(to)),
        subject,
        html_content,
        files=files,
        dryrun=dryrun,
        cc=cc,
        bcc=bcc,
        mime_subtype=mime_subtype,
        mime_charset=mime_charset,
        conn_id=conn_id or settings.text("email", "email_conn_id"),
        custom_headers=custom_headers,
        **{"from_email": settings.text("email", "from_email") or None} | kwargs,
    )


def send_email_smtp(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    dryrun: bool = False,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str = "smtp_default",
    from_email: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    **_: Any,
) -> None:
    server = _server(conn_id)
    message, recipients = build_mime_message(
        from_email or server.sender,
        to,
        subject,
        html_content,
        files,
        cc,
        bcc,
        mime_subtype,
        mime_charset,
        custom_headers,
    )
    if not dryrun:
        _send(server, conn_id, message, recipients)


def send_mime_email(
    e_from: str, e_to: Addresses, mime_msg: Message, conn_id: str = "smtp_default", dryrun: bool = False
) -> None:
    if not dryrun:
        _send(_server(conn_id), conn_id, mime_msg, get_email_address_list(e_to), e_from)


def _send(server: _Server, conn_id: str, message: Message, recipients: list[str], sender: str | None = None) -> None:
    if not server.host:
        raise NoMailServer(f"There is no mail server. Set [smtp] smtp_host, or add the connection {conn_id}.")
    with _connect(server) as client:
        if server.starts_tls and not server.uses_ssl:
            client.starttls(context=_tls(server))
        if server.oauth2:
            answer = f"user={server.user or server.sender}\1auth=Bearer {_access_token(server.oauth2)}\1\1"
            client.ehlo_or_helo_if_needed()
            # A server that refuses the token says why in a challenge, which must get an empty answer.
            client.auth("XOAUTH2", lambda challenge=None: answer if challenge is None else "")
        elif server.user and server.password:
            client.login(server.user, server.password)
        refused = client.send_message(message, sender, [address for _, address in getaddresses(recipients)])
    if refused:
        log.warning("The mail server refused these recipients: %s", refused)
    log.info("Sent an e-mail to %s.", ", ".join(each for each in recipients if each not in refused))


def build_mime_message(
    mail_from: str | None,
    to: Addresses,
    subject: str,
    html_content: str,
    files: Iterable[str] | None = None,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    custom_headers: Mapping[str, Any] | None = None,
) -> tuple[EmailMessage, list[str]]:
    """Returns the message and all its recipients."""
    direct, copies, hidden = (get_email_address_list(each or ()) for each in (to, cc, bcc))
    message = EmailMessage()
    message.set_content(html_content, subtype="html", charset=mime_charset, cte="quoted-printable")
    message.make_mixed()
    for path in map(Path, files or ()):
        kind, compression = mimetypes.guess_type(path)
        maintype, subtype = (kind if kind and not compression else "application/octet-stream").split("/")
        message.add_attachment(path.read_bytes(), maintype=maintype, subtype=subtype, filename=path.name)
    message.set_type(f"multipart/{mime_subtype}")
    headers = {
        "Subject": " ".join(subject.split()),
        "From": mail_from,
        "To": ", ".join(direct),
        "Cc": ", ".join(copies),
        "Date": formatdate(localtime=True),
        # Without a domain, make_msgid() looks up this machine's name, which can take seconds.
        "Message-ID": make_msgid(domain=(mail_from or "").rpartition("@")[2].strip("> ") or "localhost"),
    }
    for name, value in [*headers.items(), *(custom_headers or {}).items()]:
        del message[name]
        if value:
            message[name] = str(value)
    return message, [*direct, *copies, *hidden]


def get_email_address_list(addresses: Addresses) -> list[str]:
    # A separator between quotes is part of a name.
    parts = re.findall(r'(?:"[^"]*"|[^,;])+', addresses) if isinstance(addresses, str) else addresses
    return [address.strip() for address in parts if address.strip()]


def _server(conn_id: str) -> _Server:
    """Airflow 2 takes the server from the settings and the login from the connection. Airflow 3 takes both from it."""
    server = _Server(
        settings.text("smtp", "smtp_host"),
        settings.integer("smtp", "smtp_port"),
        settings.flag("smtp", "smtp_ssl"),
        settings.flag("smtp", "smtp_starttls"),
        settings.text("smtp", "smtp_user"),
        settings.text("smtp", "smtp_password"),
        settings.text("smtp", "smtp_mail_from"),
        settings.text("email", "ssl_context"),
        settings.number("smtp", "smtp_timeout"),
        settings.integer("smtp", "smtp_retry_limit"),
    )
    if not (record := secrets.find_connection(conn_id)):
        return server
    connection = Connection.of(record)
    if connection.login:
        server = server._replace(user=connection.login, password=connection.password or "")
    extra = connection.extra_dejson
    server = server._replace(
        ssl_context=extra.get("ssl_context") or server.ssl_context,
        oauth2=extra if extra.get("auth_type") == "oauth2" else None,
    )
    # Airflow 3's own airflow.cfg has smtp_host = localhost, and does not use it for alerts.
    is_set = server.host and (server.host != "localhost" or settings.integer("turnout", "dialect") == 2)
    if is_set or not connection.host:
        return server
    return server._replace(
        host=connection.host,
        # With 0, smtplib picks the usual port.
        port=connection.port or 0,
        uses_ssl=not to_boolean(str(extra.get("disable_ssl"))),
        starts_tls=not to_boolean(str(extra.get("disable_tls"))),
        sender=extra.get("from_email") or server.sender,
        timeout=float(extra.get("timeout", server.timeout)),
        retries=int(extra.get("retry_limit", server.retries)),
    )


def _connect(server: _Server) -> smtplib.SMTP:
    retries = server.retries
    while True:
        try:
            if server.uses_ssl:
                return smtplib.SMTP_SSL(server.host, server.port, timeout=server.timeout, context=_tls(server))
            return smtplib.SMTP(server.host, server.port, timeout=server.timeout)
        except smtplib.SMTPServerDisconnected:
            if (retries := retries - 1) < 0:
                raise


def _tls(server: _Server) -> ssl.SSLContext | None:
    """Returns None to make smtplib skip the check of the server's certificate."""
    if server.ssl_context not in ("default", "none"):
        raise AirflowConfigException(f"ssl_context is {server.ssl_context!r}, but must be default or none.")
    return None if server.ssl_context == "none" else ssl.create_default_context()


def _access_token(extra: Mapping[str, Any]) -> str:
    """The connection's own token, or else one that Microsoft grants to the connection's client."""
    if token := extra.get("access_token"):
        return str(token)
    if not (extra.get("client_id") and extra.get("client_secret")):
        raise AirflowConfigException("For OAuth2, the connection needs access_token, or client_id and client_secret.")
    try:
        application = import_string("msal.ConfidentialClientApplication")
    except ImportError:
        raise AirflowConfigException("OAuth2 with a client_id needs a package: pip install msal") from None
    authority = f"https://login.microsoftonline.com/{extra.get('tenant_id', 'common')}"
    client = application(extra["client_id"], client_credential=extra["client_secret"], authority=authority)
    granted = client.acquire_token_for_client([extra.get("scope", "https://outlook.office.com/.default")])
    if "access_token" not in granted:
        raise AirflowConfigException(f"No OAuth2 token was granted: {granted.get('error_description')}")
    return str(granted["access_token"])
