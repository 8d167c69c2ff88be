"""Servers for providers to talk to. Each listens on loopback, and sets the connection that leads to it."""

import asyncio
import email.policy
import fnmatch
import json
import os
import threading
from collections.abc import Generator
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


def _as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


@pytest.fixture
def web(turnout):
    """Set `answers[path]` to a list of (status, JSON value). They are given in turn, and the last one for good.

    A path may have `*` in it, and a method before it. A function in place of the list takes the request, and gives
    the status, the value and any headers. Bytes are sent as they are, and so is each that a generator yields.
    """
    answers, requests = {}, []

    class Handler(BaseHTTPRequestHandler):
        # The head and the body leave together. HttpTrigger 4.11 hangs up after the head, and keeps what came with it.
        wbufsize = 2**16

        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=body)
            requests.append(request)
            status, value, *headers = self.answer_to(request)
            self.send_response(status)
            for header in dict([("Content-Type", "application/json"), *headers]).items():
                self.send_header(*header)
            if isinstance(value, Generator):
                self.end_headers()
                self.wfile.flush()
                for part in value:
                    self.wfile.write(_as_bytes(part))
                    self.wfile.flush()
            else:
                self.send_header("Content-Length", str(len(body := _as_bytes(value))))
                self.end_headers()
                self.wfile.write(body)

        def answer_to(self, request):
            path = self.path.partition("?")[0]
            for pattern, given in answers.items():
                if fnmatch.filter([path, f"{self.command} {path}"], pattern):
                    return given(request) if callable(given) else given.pop(0) if len(given) > 1 else given[0]
            return 404, None

        do_DELETE = do_GET = do_PATCH = do_POST = answer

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


@pytest.fixture
def remote(turnout, loop):
    """The folder that the server's commands and files are in."""
    import asyncssh

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("courier", "shell-password")

    folder = turnout.folder / "remote"
    folder.mkdir()

    async def run_command(session):
        process = await asyncio.create_subprocess_shell(session.command, cwd=folder, stdout=asyncio.subprocess.PIPE)
        output, _ = await process.communicate()
        session.stdout.write(output.decode())
        session.exit(process.returncode)

    key = asyncssh.generate_private_key("ssh-ed25519")
    options = {
        "server_factory": Server,
        "server_host_keys": [key],
        "process_factory": run_command,
        "sftp_factory": lambda channel: asyncssh.SFTPServer(channel, chroot=folder),
    }
    server = loop(lambda: asyncssh.listen("127.0.0.1", 0, **options))
    extra = {"host_key": key.export_public_key().decode().strip(), "no_host_key_check": False, "look_for_keys": False}
    fields = {"host": "127.0.0.1", "port": server.get_port(), "login": "courier", "password": "shell-password"}
    # So that no key, agent or ssh_config of whoever runs the tests is used.
    turnout.env |= {"HOME": str(turnout.folder), "SSH_AUTH_SOCK": ""}
    turnout.env["AIRFLOW_CONN_REMOTE"] = json.dumps({"conn_type": "ssh", **fields, "extra": extra})
    yield folder
    loop(lambda: asyncio.sleep(0, server.close()))
