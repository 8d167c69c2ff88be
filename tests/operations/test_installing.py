"""The real pip and uv, in new environments, against a folder of small wheels in place of an index."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from importlib.metadata import distribution, distributions

import pytest
from harness import ROOT

from turnout.core.errors import UserError
from turnout.operations.packages import placeholders
from turnout.operations.packages.providers import UNDECLARED
from turnout.operations.packages.requirements import Requirements

GREETING_DAG = """
    from airflow.providers.greeting import GreetingHook

    with DAG("greet"):
        task(lambda: GreetingHook().greet(), task_id="greet")()
"""
PROVIDER = {
    "airflow/providers/greeting/__init__.py": (
        "from airflow.sdk import BaseHook\nfrom greeting_words import HELLO\n"
        "class GreetingHook(BaseHook):\n    def greet(self):\n        return HELLO\n"
    ),
    "{info}/entry_points.txt": "[apache_airflow_provider]\nprovider_info = airflow.providers.greeting:dict\n",
}
AIRFLOW = {"airflow/__init__.py": "WHOSE = 'Apache'\n"}


def write_wheel(folder, name, version, files=None, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    contents = {
        **(files or {}),
        "{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        "{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "{info}/RECORD": "",
    }
    with zipfile.ZipFile(file := folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, text in contents.items():
            wheel.writestr(path.format(info=f"{stem}.dist-info"), text)
    return file


class Environment:
    """Has Turnout and what it imports, by links to this environment's files, and no provider, pip or uv."""

    def __init__(self, turnout):
        self._turnout, self.folder = turnout, turnout.folder / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder], check=True)
        (self.packages,) = self.folder.glob("lib/*/site-packages")
        borrowed = turnout.folder / "borrowed"
        borrowed.mkdir()
        for entry in os.scandir(sysconfig.get_path("purelib")):
            is_turnouts = entry.name.startswith(f"{distribution('turnout').name}-")
            if is_turnouts or not (entry.name.endswith("-info") or entry.name in ("airflow", "pip")):
                (borrowed / entry.name).symlink_to(entry.path)
        (self.packages / "borrowed.pth").write_text(f"{ROOT / 'src'}\n{borrowed}\n")

    def python(self, *args, exits=0):
        return self._turnout(*args, program=self.folder / "bin/python", exits=exits)

    def versions(self):
        return {each.name: each.version for each in distributions(path=[str(self.packages)])}

    def turnout(self, *args, exits=0):
        return self.python("-m", "turnout", *args, exits=exits)


@pytest.fixture
def environment(turnout):
    index = turnout.folder / "index"
    index.mkdir()
    write_wheel(index, "apache-airflow-providers-greeting", "1.0", PROVIDER, ["apache-airflow>=2.11", "greeting-words"])
    write_wheel(index, "greeting-words", "1.0", {"greeting_words.py": "HELLO = 'hello'\n"})
    write_wheel(index, "apache-airflow", "3.0.0", AIRFLOW)
    write_wheel(index, "apache-airflow", "3.9.0", AIRFLOW)
    write_wheel(index, "sqlalchemy", "1.4")
    for name in UNDECLARED:
        write_wheel(index, name, "1.0")
    turnout.env = {name: value for name, value in turnout.env.items() if not name.startswith(("PIP_", "UV_"))}
    turnout.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(index), "PIP_CONFIG_FILE": os.devnull}
    turnout.env |= {"UV_CONFIG_FILE": str(turnout.folder / "uv.toml"), "UV_NO_CACHE": "1"}
    (turnout.folder / "uv.toml").write_text(f'no-index = true\nfind-links = ["{index}"]\n')
    return Environment(turnout)


@pytest.fixture
def uv():
    if not shutil.which("uv"):
        pytest.skip("uv is not installed.")


@pytest.mark.parametrize(
    "installer", ["uv", *(pytest.param(each, marks=pytest.mark.slow) for each in ("its own pip", "neither"))]
)
def test_the_suggested_command_installs_the_provider_and_no_airflow(request, turnout, environment, installer):
    if installer == "uv":
        request.getfixturevalue("uv")
    else:
        turnout.env["PATH"] = str(environment.folder / "bin")
    if installer == "its own pip":
        environment.python("-m", "ensurepip")
    dag = turnout.write(GREETING_DAG)

    headline = environment.turnout("run", dag, exits=None).stderr.splitlines()[0]
    installed = environment.turnout(*headline.rpartition(": turnout ")[2].split())

    assert installed.stdout == "Installed apache-airflow-providers-greeting 1.0\n"
    assert "Returned value was: hello" in environment.turnout("run", dag).stdout
    assert "apache-airflow-providers-greeting" in environment.turnout("providers", "list").stdout
    assert not (environment.packages / "airflow/__init__.py").exists()


def test_airflow_in_the_same_environment_is_neither_used_nor_changed(turnout, environment, uv):
    command = ["uv", "pip", "install", "--python", environment.folder, "apache-airflow==3.0.0"]
    subprocess.run(command, env=turnout.env, check=True)

    installed = environment.turnout(
        "providers",
        "install",
        "-r",
        turnout.write("apache-airflow==3.9.0\napache-airflow-providers-greeting\n", "requirements.txt", prelude=""),
    )

    assert "Airflow 3.0.0 is in this environment too" in installed.stderr
    assert "Returned value was: hello" in environment.turnout("run", turnout.write(GREETING_DAG)).stdout
    turnout.set("turnout", "beside_airflow", True)
    assert environment.turnout("providers", "list").stderr == ""
    assert environment.python("-c", "import airflow; print(airflow.WHOSE)").stdout == "Apache\n"


def test_a_pin_that_would_break_turnout_installs_nothing(turnout, environment, uv):
    write_wheel(turnout.folder / "index", "old-models", "1.0", requires=["sqlalchemy<2"])
    pins = "apache-airflow-providers-greeting\nSQLAlchemy==1.4.*\nclick~=7.1\njinja2<4\npyjwt==1; os_name == 'nt'\n"

    refused = environment.turnout("providers", "install", "-r", turnout.write(pins, "pins.txt", prelude=""), exits=1)
    indirect = environment.turnout("providers", "install", "greeting", "old-models", exits=1)

    assert [line.split(",")[0] for line in refused.stderr.splitlines()[1:-1]] == ["  SQLAlchemy==1.4.*", "  click~=7.1"]
    assert "Turnout itself needs sqlalchemy>=2" in indirect.stderr
    assert environment.versions() == {}


@pytest.mark.parametrize(("asked", "installed"), [("sqlalchemy>=2", "2.0.50"), ("SQLAlchemy==2.1.*", "2.1.1")])
def test_a_postgresql_url_goes_on_meaning_psycopg2(turnout, environment, uv, asked, installed):
    for name, version in [("sqlalchemy", "2.0.50"), ("sqlalchemy", "2.1.1"), ("psycopg2-binary", "2.9.10")]:
        write_wheel(turnout.folder / "index", name, version)

    done = environment.turnout("providers", "install", "psycopg2-binary", asked)

    assert environment.versions()["sqlalchemy"] == installed
    assert "sqlalchemy<2.1" in done.stderr


def test_an_old_docker_client_gets_the_requests_that_it_works_with(turnout, environment, uv):
    write_wheel(turnout.folder / "index", "docker", "6.1.3", requires=["requests"])
    for version in ("2.31.0", "2.32.3"):
        write_wheel(turnout.folder / "index", "requests", version)
    (turnout.folder / "requirements.txt").write_text("docker==6.*")

    environment.turnout("providers", "install", "-r", "requirements.txt")

    assert environment.versions()["requests"] == "2.31.0"


@pytest.mark.parametrize("installer", ["uv", pytest.param("pip", marks=pytest.mark.slow)])
def test_whatever_a_package_asks_of_airflow_none_is_installed(turnout, environment, uv, installer):
    if installer == "pip":
        environment.python("-m", "ensurepip")
    index = turnout.folder / "index"
    for part in ("core", "task-sdk", "providers-standard"):
        write_wheel(index, f"apache-airflow-{part}", "1.0", AIRFLOW)
    write_wheel(index, "greeting", "1.0")
    write_wheel(
        index, "factory", "1.0", requires=["apache-airflow[statsd,ssh]>=2.4,<3.0", "apache-airflow-task-sdk==1.0"]
    )
    write_wheel(index, "apache-airflow-providers-ssh", "3.12.0", requires=["paramiko", "apache-airflow-core"])
    write_wheel(index, "paramiko", "3.5")
    write_wheel(index, "paramiko", "5.0")
    (turnout.folder / "our wheels").mkdir()
    ours = write_wheel(turnout.folder / "our wheels", "ours", "1.0", requires=["apache-airflow-providers-standard"])

    done = environment.turnout("providers", "install", "factory", "greeting", ours.relative_to(turnout.folder))

    versions = environment.versions()
    assert [versions[name].partition("+")[2] for name in placeholders.VERSIONS] == ["turnout"] * 4
    assert (versions["factory"], versions["ours"], versions["paramiko"]) == ("1.0", "1.0", "3.5")
    assert "apache-airflow-providers-greeting" in versions and "greeting" not in versions
    assert "Found no provider factory" in done.stderr
    assert not (environment.packages / "airflow/__init__.py").exists()


@pytest.mark.parametrize(
    ("error", "version"),
    [
        ("ours 1.0 depends on apache-airflow<3 and >=2.4", "2.99"),
        (
            "Because ours depends on\n apache-airflow[ssh]==2.10.5 and you require apache-airflow==3.3.2+turnout",
            "2.10.5",
        ),
        ("a depends on apache-airflow~=2.9.1\nb depends on apache-airflow<2.11.0", "2.9.1"),
        ("Collecting apache-airflow==3.3.2+turnout\nCollecting apache-airflow[http]==2.10.5 (from ours)", "2.10.5"),
        ("ours depends on apache-airflow==2.10.*, we can conclude", "2.10.99"),
        ("ours depends on apache-airflow>=3.9", placeholders.VERSIONS["apache-airflow"]),
        ("ours depends on apache-airflow-client<2", placeholders.VERSIONS["apache-airflow"]),
    ],
)
def test_a_placeholder_goes_as_low_as_it_must_and_never_higher(error, version):
    assert placeholders.lowered(placeholders.VERSIONS, error) == placeholders.VERSIONS | {"apache-airflow": version}


def test_the_hashes_of_a_lock_file_are_checked(turnout, environment, uv):
    (wheel,) = turnout.folder.glob("index/apache_airflow_providers_greeting-*")
    lock = "apache-airflow==3.0.0 --hash=sha256:00\napache-airflow-providers-greeting==1.0 \\\n  --hash=sha256:{}\n"

    environment.turnout(
        "providers", "install", "-r", turnout.write(lock.format("0" * 64), "a.txt", prelude=""), exits=1
    )
    assert environment.versions() == {}

    right = hashlib.sha256(wheel.read_bytes()).hexdigest()
    environment.turnout("providers", "install", "-r", turnout.write(lock.format(right), "a.txt", prelude=""))
    assert "Returned value was: hello" in environment.turnout("run", turnout.write(GREETING_DAG)).stdout


def test_without_providers_the_names_for_both_versions_still_import(turnout, environment):
    dag = turnout.write("""
        from airflow.providers.common.compat.sdk import BaseHook, task

        with DAG("both"):
            task(lambda: BaseHook.__name__, task_id="name")()
    """)

    assert "Returned value was: BaseHook" in environment.turnout("run", dag).stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_written_for_airflow(tmp_path, encoding):
    (tmp_path / "base.txt").write_text("pandas>=2 \\\n  ; python_version > '3'\napache-airflow-providers-standard\n")
    (tmp_path / "all.txt").write_text(
        '--constraint "https://raw.githubusercontent.com/apache/airflow/constraints-2.10.5/constraints-3.11.txt"\n'
        "Apache_Airflow[postgres, cncf.kubernetes,statsd]==2.10.5  # pinned\n\n-r base.txt\n-c pins.txt\n"
        "Flask-AppBuilder==4.5.2\nuniversal_pathlib==0.2.6\nmarshmallow-sqlalchemy==1.4\n",
        encoding,
        newline="\r\n",
    )
    wanted = Requirements()
    wanted.add_file(tmp_path / "all.txt")

    assert [" ".join(line.split()) for line in wanted.lines] == [
        "apache-airflow-providers-cncf-kubernetes",
        "apache-airflow-providers-postgres",
        "pandas>=2 ; python_version > '3'",
        f"-c {(tmp_path / 'pins.txt').as_uri()}",
        "marshmallow-sqlalchemy==1.4",
    ]
    assert any("extra statsd" in note for note in wanted.notes)


def test_names_and_mistakes(tmp_path):
    wanted = Requirements()
    providers = ("common.sql", "amazon[s3fs]>=9", "apache-airflow-providers-ssh", "kubernetes", "airbyte")
    packages = ["gusty==0.6", "ours @ git+https://example.com/ours@v1"]
    places = [".", "../ours[all]", "ours-1.0-py3-none-any.whl", "git+ssh://git@example.com/ours"]
    for name in (*providers, *packages, *places, "airflow", "standard"):
        wanted.add_named(name, lambda package: package.endswith("airbyte"))
    (tmp_path / "loop.txt").write_text("-r loop.txt")

    in_full = [
        f"apache-airflow-providers-{each}" for each in ("common-sql", "amazon[s3fs]>=9", "ssh", "cncf-kubernetes")
    ]
    assert wanted.lines == [*in_full, "apache-airflow-providers-airbyte", *packages]
    assert [place.removeprefix("./") for place in wanted.places] == places
    with pytest.raises(UserError, match="is not a provider"):
        wanted.add_named("two words", bool)
    with pytest.raises(UserError, match="includes itself"):
        wanted.add_file(tmp_path / "loop.txt")
