"""Servers for providers to talk to. Each listens on loopback, and sets the connection that leads to it."""

import asyncio
import email.policy
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def loop():
    """Runs a coroutine on an event loop that lives in another thread, and gives its result."""
    events = asyncio.new_event_loop()
    thread = threading.Thread(target=events.run_forever)
    thread.start()

    def run(start):
        async def started():
            return await start()

        return asyncio.run_coroutine_threadsafe(started(), events).result()

    yield run
    events.call_soon_threadsafe(events.stop)
    thread.join()
    events.close()


@pytest.fixture
def web(turnout):
    """Set `answers[path]` to a list of (status, JSON value). They are given in turn, and the last one for good."""
    answers, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body))
            queue = answers.get(self.path.partition("?")[0], [(404, None)])
            status, value = queue.pop(0) if len(queue) > 1 else queue[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"127.0.0.1:{server.server_port}"
        turnout.env |= {"AIRFLOW_CONN_HTTP_DEFAULT": f"http://{address}", "no_proxy": "127.0.0.1"}
        yield SimpleNamespace(answers=answers, requests=requests, address=address)
        server.shutdown()


@pytest.fixture
def mailbox(turnout, loop):
    """A mail server that wants a login. `messages` are those it has accepted, each with its `recipients`."""
    from aiosmtpd.smtp import SMTP, AuthResult

    messages = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            if not session.authenticated:
                return "530 Log in first"
            message = email.message_from_bytes(envelope.content, policy=email.policy.default)
            message.recipients = envelope.rcpt_tos
            messages.append(message)
            return "250 OK"

    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login, given.password) == (b"postie", b"stamp-password"), handled=False)

    def protocol():
        return SMTP(Handler(), authenticator=authenticate, auth_require_tls=False, hostname="localhost")

    server = loop(lambda: asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0))
    port = server.sockets[0].getsockname()[1]
    extra = {"disable_ssl": True, "disable_tls": True, "from_email": "turnout@example.com"}
    fields = {"host": "127.0.0.1", "port": port, "login": "postie", "password": "stamp-password", "extra": extra}
    turnout.env["AIRFLOW_CONN_SMTP_DEFAULT"] = json.dumps({"conn_type": "smtp", **fields})
    yield SimpleNamespace(messages=messages, port=port)
    loop(lambda: asyncio.sleep(0, server.close()))


@pytest.fixture
def s3(turnout):
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    # Nothing of whoever runs the tests may be used, and nothing but the server may be reached.
    turnout.env = {name: value for name, value in turnout.env.items() if not name.startswith("AWS_")} | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "no_proxy": "127.0.0.1",
    }
    extra = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    fields = {"conn_type": "aws", "login": "dummy-id", "password": "dummy-secret", "extra": extra}
    turnout("connections", "add", "aws_default", "--conn-json", json.dumps(fields))
    yield endpoint
    server.stop()
