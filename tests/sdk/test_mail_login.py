"""How mail is sent by the extra of its connection, to a real server with TLS."""

import json
import smtplib
import ssl
import sys
from base64 import b64decode
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from certificates import Authority
from servers import free_port

from turnout.sdk.exceptions import AirflowConfigException
from turnout.sdk.notify import mail


@pytest.fixture
def send(tmp_path, monkeypatch):
    """Sends with the given extra, and returns who the server took the message from."""
    senders = []

    class Handler:
        async def auth_XOAUTH2(self, server, arguments):
            is_right = b64decode(arguments[1]) == b"user=postie\1auth=Bearer good-token\1\1"
            return AuthResult(success=is_right, handled=False)

        async def handle_DATA(self, server, session, envelope):
            senders.append(envelope.mail_from)
            return "250 OK"

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*Authority(tmp_path).issue("localhost"))
    options = {"tls_context": context, "auth_required": True, "server_hostname": "localhost"}
    server = Controller(Handler(), "127.0.0.1", free_port(), **options)
    server.start()

    def send(**extra):
        extra = {"disable_ssl": True, "auth_type": "oauth2", "from_email": "me@example.com"} | extra
        fields = {"conn_type": "smtp", "host": "127.0.0.1", "port": server.port, "login": "postie", "extra": extra}
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(fields))
        mail.send_email_smtp("ops@example.com", "Hello", "Hi")
        return senders.pop()

    yield send
    server.stop()


def test_a_token_and_a_certificate_that_nobody_vouches_for(send, monkeypatch):
    # As in the airflow.cfg that Airflow writes.
    monkeypatch.setenv("AIRFLOW__SMTP__SMTP_HOST", "localhost")
    monkeypatch.setenv("AIRFLOW__SMTP__SMTP_PORT", str(free_port()))
    assert send(access_token="good-token", ssl_context="none") == "me@example.com"
    with pytest.raises(ssl.SSLCertVerificationError):
        send(access_token="good-token")
    with pytest.raises(smtplib.SMTPAuthenticationError):
        send(access_token="old-token", ssl_context="none")
    with pytest.raises(AirflowConfigException, match="must be default or none"):
        send(access_token="good-token", ssl_context="off")
    with pytest.raises(AirflowConfigException, match="needs access_token"):
        send(ssl_context="none")


def test_a_client_is_granted_a_token(send, monkeypatch):
    application = Mock(**{"return_value.acquire_token_for_client.return_value": {"access_token": "good-token"}})
    monkeypatch.setitem(sys.modules, "msal", SimpleNamespace(ConfidentialClientApplication=application, __spec__=None))
    assert send(client_id="app", client_secret="app-secret", tenant_id="ours", ssl_context="none") == "me@example.com"
    authority = "https://login.microsoftonline.com/ours"
    application.assert_called_once_with("app", client_credential="app-secret", authority=authority)
