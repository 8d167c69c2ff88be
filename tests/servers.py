"""Real servers on loopback, as fixtures. `.ci/install-servers` installs their programs."""

import base64
import itertools
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import redis
from harness import ROOT, wait_until


def program(name):
    """Its path. The test is skipped if there is none."""
    folders = [ROOT / ".ci/tools/bin", *os.get_exec_path(), *sorted(Path("/usr/lib/postgresql").glob("*/bin"))]
    if not (found := shutil.which(name, path=os.pathsep.join(map(str, folders)))):
        pytest.skip(f"{name} is not installed. Run .ci/install-servers.")
    return Path(found)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _account_for(folder):
    """Arguments for Popen. PostgreSQL and PgBouncer refuse to run as root."""
    if os.getuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class PostgresServer:
    """With `primary`, it is a streaming standby of that server."""

    user = "turnout"
    password = "elephant-password"

    def __init__(self, folder, *, durable=False, primary=None):
        self._folder = folder
        self._fsync = "on" if durable else "off"
        self.port = None
        self.programs = program("postgres").resolve().parent
        self._numbers = itertools.count()
        self._account = _account_for(folder)
        if primary:
            options = ["--no-sync", "--write-recovery-conf", "--checkpoint=fast", "--dbname", primary.admin.uri]
            making = self._launch("pg_basebackup", "--pgdata=data", *options)
        else:
            (folder / "password").write_text(self.password)
            (folder / "password").chmod(0o644)
            options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256", "--pwfile=password"]
            making = self._launch("initdb", "data", f"--username={self.user}", *options)
        assert making.wait() == 0, self._log()

    @property
    def admin(self):
        return PostgresDatabase(self, "postgres")

    def set(self, name, value):
        self.admin.query(f"ALTER SYSTEM SET {name} = '{value}'")
        self.admin.query("SELECT pg_reload_conf()")

    def start(self):
        """Again on the port that it had, if it has run before."""
        # Another process may take the port between choosing it and listening on it.
        for port in [self.port or free_port() for _ in range(5)]:
            self.port = port
            options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-c", f"fsync={self._fsync}"]
            self._process = self._launch("postgres", "-D", "data", *options)
            wait_until(lambda: self._process.poll() is not None or "ready to accept" in self._log())
            if self._process.poll() is None:
                return
        pytest.fail(self._log())

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        self.admin.query(f"CREATE DATABASE {name}")
        return PostgresDatabase(self, name)

    def _launch(self, name, *args):
        with (self._folder / "log").open("w") as log:
            command = [self.programs / name, *args]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._account)

    def _log(self):
        return (self._folder / "log").read_text()


class PostgresDatabase:
    def __init__(self, server, name):
        self._psql = server.programs / "psql"
        self.name, self.password = name, server.password
        self.uri = f"postgresql://{server.user}:{server.password}@127.0.0.1:{server.port}/{name}"

    def query(self, sql):
        """The rows, each a list of texts."""
        done = subprocess.run([self._psql, "-XAtq", "-c", sql, self.uri], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [line.split("|") for line in done.stdout.splitlines()]


@contextmanager
def running_postgres(**options):
    # Not in pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="turnout-postgres-") as folder:
        server = PostgresServer(Path(folder), **options)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database of the test's own."""
    return postgres_server.new_database()


@contextmanager
def running_mysql():
    """Yields the URL of an empty database. CI has no MySQL: put conda-forge's mysql-server on the PATH."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="turnout-mysql-") as name:
        folder = Path(name)
        server = [program("mysqld"), "--no-defaults", f"--datadir={folder}/data", "--mysqlx=OFF", "--skip-log-bin"]
        server += ["--user=root"] if os.getuid() == 0 else []
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        (folder / "start.sql").write_text("CREATE DATABASE airflow CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_ci;")
        server += [
            "--bind-address=127.0.0.1",
            f"--port={port}",
            f"--socket={folder}/socket",
            "--innodb-doublewrite=OFF",
        ]
        server += [f"--init-file={folder}/start.sql", "--innodb-flush-log-at-trx-commit=0"]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(server, stderr=log)
        try:
            wait_until(lambda: process.poll() is not None or "ready for connections" in (folder / "log").read_text())
            assert process.poll() is None, (folder / "log").read_text()
            yield f"mysql+pymysql://root@127.0.0.1:{port}/airflow"
        finally:
            process.kill()
            process.wait()


@contextmanager
def running_pgbouncer(server, **options):
    """Yields its port."""
    command, port = program("pgbouncer"), free_port()
    options |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "", "auth_file": "users"}
    lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]", "auth_type = scram-sha-256"]
    with tempfile.TemporaryDirectory(prefix="turnout-pgbouncer-") as name:
        folder = Path(name)
        (folder / "users").write_text(f'"{server.user}" "{server.password}"\n')
        (folder / "ini").write_text("\n".join([*lines, *(f"{key} = {value}" for key, value in options.items())]))
        with (folder / "log").open("w") as log:
            process = subprocess.Popen([command, "ini"], cwd=folder, stderr=log, **_account_for(folder))
        try:
            wait_until(lambda: process.poll() is not None or "process up" in (folder / "log").read_text())
            assert process.poll() is None, (folder / "log").read_text()
            yield port
        finally:
            process.kill()
            process.wait()


class Broker:
    """It keeps nothing on disk, so a restart loses every message."""

    def __init__(self, folder):
        self._folder = folder
        self.port = free_port()

    def _launch(self, command, ready, env=None):
        log = self._folder / f"broker-{self.port}.log"
        with log.open("w") as output:
            options = {"stdout": output, "stderr": output, "start_new_session": True}
            self._process = subprocess.Popen(command, cwd=self._folder, env=env, **options)
        wait_until(lambda: self._process.poll() is not None or ready in log.read_text(), 120)
        assert self._process.poll() is None, log.read_text()
        return self

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def stop(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


class Redis(Broker):
    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    @property
    def client(self):
        return redis.Redis.from_url(self.url)

    def arguments(self, message):
        """Of the call that a message of Celery's stands for."""
        positional, named, _ = json.loads(base64.b64decode(json.loads(message)["body"]))
        return [*positional, *named.values()]

    def start(self, *options):
        listening = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dbfilename", f"{self.port}.rdb"]
        return self._launch([program("redis-server"), *map(str, [*listening, *options])], "Ready to accept")


class Sentinel(Broker):
    master_name, password = "ours", "sentinel-password"

    @property
    def client(self):
        return redis.Redis("127.0.0.1", self.port, password=self.password, decode_responses=True)

    def start(self, master):
        (file := self._folder / f"sentinel-{self.port}.conf").write_text(
            f"bind 127.0.0.1\nport {self.port}\nrequirepass {self.password}\n"
            f"sentinel monitor {self.master_name} 127.0.0.1 {master.port} 1\n"
            f"sentinel down-after-milliseconds {self.master_name} 1000\n"
            f"sentinel failover-timeout {self.master_name} 3000\n"
        )
        return self._launch([program("redis-server"), file, "--sentinel"], "+monitor")


class RabbitMq(Broker):
    @property
    def url(self):
        return f"amqp://guest:guest@127.0.0.1:{self.port}//"

    def start(self, configuration=""):
        (self._folder / "rabbitmq.conf").write_text(configuration)
        server, folder, names_port = program("rabbitmq-server"), self._folder, str(free_port())
        server = server.resolve()
        # Erlang is in the prefix that RabbitMQ is installed under.
        path = os.pathsep.join([*(str(prefix / "bin") for prefix in server.parents), os.environ["PATH"]])
        env = os.environ | {
            "PATH": path,
            "HOME": str(folder),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": names_port,
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none",
            "RABBITMQ_MNESIA_BASE": str(folder / "rabbit"),
            "RABBITMQ_LOG_BASE": str(folder / "rabbit"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "no-plugins"),
        }
        # Or Erlang would start its name server itself, and leave it running.
        self._names = subprocess.Popen([shutil.which("epmd", path=path)], env=env)
        return self._launch([server], "completed with", env)

    def stop(self):
        super().stop()
        self._names.kill()
        self._names.wait()
