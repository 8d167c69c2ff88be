"""[core] xcom_backend, with classes as they are written for Airflow 2 and for Airflow 3, and with common-io's."""

import gzip
import json
import re

import httpx
import pytest
from harness import wait_until
from provider_servers import s3  # noqa: F401
from served import address_of

pytestmark = pytest.mark.deployment

COMMON_IO = "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend"
BACKENDS = """
    import json, os, uuid
    from pathlib import Path

    from airflow.models.xcom import BaseXCom

    STORE = Path(os.environ["TEST_SHARED"], "store")
    STORE.mkdir(exist_ok=True)

    class Two(BaseXCom):
        @staticmethod
        def serialize_value(value):
            (path := STORE / uuid.uuid4().hex).write_bytes(BaseXCom.serialize_value(value))
            return json.dumps(str(path)).encode()

        @staticmethod
        def deserialize_value(result):
            result.value = Path(json.loads(result.value.decode())).read_bytes()
            return BaseXCom.deserialize_value(result)

        @staticmethod
        def purge(xcom, session):
            Path(xcom.value).unlink()

        def orm_deserialize_value(self):
            return "a file"

    class Three(BaseXCom):
        @staticmethod
        def serialize_value(value, *, key=None, task_id=None, dag_id=None, run_id=None, map_index=None):
            path = STORE / f"{dag_id} {run_id} {task_id} {map_index} {key}"
            path.write_text(json.dumps(BaseXCom.serialize_value(value)))
            return str(path)

        @staticmethod
        def deserialize_value(result):
            assert result.value.endswith(f"{result.task_id} {result.map_index} {result.key}")
            result.value = json.loads(Path(result.value).read_text())
            return BaseXCom.deserialize_value(result)

        @classmethod
        def purge(cls, xcom):
            Path(xcom.value).unlink()

    class Raw(BaseXCom):
        @staticmethod
        def serialize_value(value, **kwargs):
            return b"\\xff" + repr(value).encode()

        @staticmethod
        def deserialize_value(result):
            return result.value[1:].decode()
"""
DAG = """
    from airflow.models import XCom

    with DAG("d"):
        @task(retries=1, retry_delay=0)
        def numbers(ti):
            ti.xcom_push(f"of try {ti.try_number}", "pushed")
            assert ti.try_number > 1
            return [1, 2]

        @task(multiple_outputs=True)
        def parts():
            return {"day": datetime(2026, 1, 2), "pair": (1, "a")}

        @task
        def add(n, entry):
            return n + entry[1]

        @task
        def forward(sums):
            return sums

        @task.branch
        def choose(total):
            return "check" if sum(total) == 23 else "other"

        @task
        def check(day, pair, negated, ti):
            where = {"key": "spare", "task_id": "check", "dag_id": "d", "run_id": ti.run_id}
            XCom.set(value={"x": (1,)}, **where)
            [row] = XCom.get_many(key="spare", run_id=ti.run_id)
            spare = [XCom.get_one(**where), XCom.deserialize_value(row), XCom.get_one(key="spare")]
            XCom.delete(**where)
            note(repr([day, pair, list(negated), ti.xcom_pull("numbers", key=f"of try 1"), spare]))

        sums = add.expand(n=numbers(), entry=task(lambda: {"ten": 10}, task_id="entries")())
        negated = task(lambda n: -n, task_id="negate").expand(n=sums)
        made = parts()
        choose(forward(sums)) >> [check(made["day"], made["pair"], negated), noting("other")]
"""
SEEN = "[datetime.datetime(2026, 1, 2, 0, 0), (1, 'a'), [-11, -12], None, [{'x': (1,)}, {'x': (1,)}, {'x': (1,)}]]"
ONE_TASK = "with DAG('d'):\n    task(lambda x: note(x), task_id='b')(task(lambda: note('a') or (1,), task_id='a')())"


def use(turnout, backend):
    turnout.write(BACKENDS, "home/plugins/house.py", prelude="")
    turnout.set("core", "xcom_backend", backend)


def references(turnout):
    return sorted(json.loads(value) for (value,) in turnout.sql("SELECT value FROM turnout_xcoms"))


@pytest.mark.parametrize(("backend", "dialect"), [("Two", 2), ("Three", 3)])
def test_every_value_goes_through_a_class_of_ones_own(request, turnout, backend, dialect):
    if dialect == 2:
        turnout.use_postgres(request.getfixturevalue("postgres"))
    use(turnout, f"house.{backend}")
    turnout.set("turnout", "dialect", dialect)
    store = turnout.shared / "store"

    run = turnout.run(turnout.add_dag(DAG), "--run-id", "r")

    assert (run.state, turnout.notes) == ("success", [SEEN]), run.logs
    assert ("does not call orm_deserialize_value" in run.logs) == (backend == "Two")
    # What the first try pushed is purged, and so is what was deleted.
    assert references(turnout) == sorted(map(str, store.iterdir()))
    if backend == "Three":
        before = {path: path.stat().st_mtime_ns for path in store.iterdir()}
        assert "Returned value was: 12" in turnout("tasks", "test", "d", "add", "r", "--map-index", 1).stdout
        assert before == {path: path.stat().st_mtime_ns for path in store.iterdir()}


def test_a_clearing_purges_our_values_and_never_airflows(turnout):
    use(turnout, COMMON_IO)
    (store := turnout.shared / "store").mkdir()
    for key, value in {"path": store.as_uri(), "threshold": 0, "compression": "gzip"}.items():
        turnout.set("common_io", f"xcom_objectstorage_{key}", value)
    turnout.add_dag(ONE_TASK.replace("note(x)", "note(x) or x"))
    server = turnout.start("standalone", "--port", 0)
    address = address_of(server)
    wait_until(lambda: "is watching" in server.out.read_text())
    turnout.trigger()
    assert turnout.ended() == "success"
    # As if `a` had run in Airflow, and had been imported.
    theirs = store / "theirs.gz"
    theirs.write_bytes(gzip.compress(b'{"__classname__": "builtins.tuple", "__version__": 1, "__data__": [7]}'))
    update = "UPDATE turnout_xcoms SET value = :value, at = 1 WHERE task_id = 'a' RETURNING run"
    turnout.sql(update, value=json.dumps(theirs.as_uri()))
    turnout.sql("INSERT INTO turnout_imported_runs VALUES ('d', 'r', '', 0, '', 0, 2, '', 0, 0, 0, 1) RETURNING 1")

    for task_id in ("b", "a"):
        turnout("tasks", "clear", "d", "-t", f"^{task_id}$", "--run-id", "r", "-y")
        assert turnout.ended() == "success"

    assert turnout.notes == ["a", "(1,)", "(7,)", "a"]
    assert theirs.exists() and len(list(store.glob("d/r/b/*"))) == 1
    login = "admin", re.search(r"password (\w+)", server.out.read_text())[1]
    with httpx.Client(base_url=f"{address}/api/v1/dags/d/dagRuns/r", auth=login, trust_env=False, timeout=60) as http:
        assert http.get("/taskInstances/b/xcomEntries/return_value").json()["value"].startswith(store.as_uri())
        assert http.get("/taskInstances/b/xcomEntries/return_value?deserialize=true").status_code == 400


@pytest.mark.slow
def test_common_io_keeps_large_values_in_s3(turnout, s3):  # noqa: F811
    import boto3

    bucket = boto3.client("s3", "us-east-1", endpoint_url=s3, aws_access_key_id="a", aws_secret_access_key="b")
    bucket.create_bucket(Bucket="xcoms")
    use(turnout, COMMON_IO)
    turnout.set("common_io", "xcom_objectstorage_path", "s3://aws_default@xcoms/all")
    turnout.set("common_io", "xcom_objectstorage_threshold", 100)

    run = turnout.run("""
        with DAG("d"):
            task(lambda text: len(text), task_id="b").expand(text=task(lambda: ["x" * 200], task_id="a")())
    """)

    [stored] = bucket.list_objects_v2(Bucket="xcoms")["Contents"]
    assert run.values == {"a": f"s3://aws_default@xcoms/{stored['Key']}", "b[0]": 200}, run.logs


@pytest.mark.parametrize(
    ("backend", "words", "notes"),
    [
        ("house.Raw", "", ["a", "(1,)"]),
        ("house.Missing", "house.Missing, which cannot be imported", []),
        ("house.Path", "house.Path, which is not a subclass of BaseXCom", []),
    ],
)
def test_any_bytes_can_be_kept_and_a_wrong_class_fails_a_task_before_it_works(turnout, backend, words, notes):
    use(turnout, backend)
    run = turnout.run(ONE_TASK)
    assert words in run.logs and turnout.notes == notes
