"""Each mistake gets one message with the file, the line and the fix, and none of our frames."""

import pytest
from harness import PRELUDE

FIRST = PRELUDE.count("\n") + 1
OPENING = "from airflow.operators.empty import EmptyOperator as E\nwith DAG('d'):\n"
ONE_TASK = OPENING + "    E(task_id='a')\n"


def error_of(turnout, *args):
    done = turnout("run", *args, "--json", exits=2)
    assert done.stdout == ""
    assert "Traceback" not in done.stderr
    assert "/turnout/" not in done.stderr.replace(str(turnout.folder), "")
    return done.stderr


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        ("x = 1\ndef broken(:\n", 1, ["SyntaxError", "def broken(:"]),
        (OPENING + "    a, b = E(task_id='a'), E(task_id='b')\n    a >> b\n    b >> a\n", 4, ["a >> b >> a", "Remove"]),
        (OPENING + "    E(task_id='a')\n    E(task_id='a')\n", 3, ["'a'", f"on line {FIRST + 2}"]),
        (OPENING + "    E(task_id='a', trigger_rule='all_sucess')\n", 2, ["Did you mean 'all_success'?"]),
        (OPENING + "    E(task_id='a', retrys=2)\n", 2, ["Did you mean 'retries'?"]),
        ("DAG('d', shedule=None)\n", 0, ["Did you mean 'schedule'?"]),
        (OPENING + "    E(task_id='../../etc')\n", 2, ["task_id", "../../etc"]),
        ("x = 1\nsys.exit(0)\n", 1, ["exit(0)", "__main__"]),
        ("from airflow.operators.bash import BashOperater\n", 0, ["Turnout does not have", "'BashOperator'?"]),
        ("import airflow.migrations.env\n", 0, ["Turnout does not have airflow.migrations"]),
        ("with DAG('d'): pass\nwith DAG('d'): pass\n", 1, ["already used"]),
        ("input()\n", 0, ["EOFError"]),
    ],
)
def test_a_fault_in_the_file(turnout, source, line, words):
    path = turnout.write(source)
    message = error_of(turnout, path)
    assert message.startswith(f"{path}:{FIRST + line}: ")
    assert [word for word in words if word not in message] == []


def test_a_fault_in_a_sibling_module_shows_the_way_there(turnout):
    helper = turnout.write("def connect():\n    raise KeyError('HOST')\n", "helper.py", prelude="")
    message = error_of(turnout, turnout.write("import helper\nhelper.connect()\n"))
    assert message.startswith(f"{helper}:2: KeyError: 'HOST'")
    assert "helper.connect()" in message


def test_a_file_that_hangs_is_stopped_at_its_line(turnout):
    turnout.set("core", "dagbag_import_timeout", 1)
    path = turnout.write("while True:\n    try: time.sleep(60)\n    except Exception: pass\n")
    message = error_of(turnout, path)
    assert message.startswith(f"{path}:{FIRST + 1}: ")
    assert "dagbag_import_timeout" in message


def test_a_file_that_ignores_the_alarm_is_killed(turnout):
    turnout.set("core", "dagbag_import_timeout", 0.5)
    path = turnout.write("signal.signal(signal.SIGALRM, signal.SIG_IGN)\ntime.sleep(600)\n")
    assert "still being imported after 0.5 s" in error_of(turnout, path)


def test_a_file_that_ends_its_process(turnout):
    assert "exited with status 3" in error_of(turnout, turnout.write("os._exit(3)\n"))


def test_no_dag_or_several(turnout):
    assert "defines no DAG" in error_of(turnout, turnout.write("x = 1\n"))
    path = turnout.write("first, second = DAG('orders'), DAG('refunds')\n")
    assert "2 DAGs: orders and refunds. Choose one with --dag." in error_of(turnout, path)
    assert "Did you mean 'orders'?" in error_of(turnout, path, "--dag", "order")
    assert turnout.run(path, "--dag", "refunds").json["dag_id"] == "refunds"


def test_a_missing_file_or_a_folder(turnout):
    turnout.write(ONE_TASK, "orders.py")
    assert "Did you mean 'orders.py'?" in error_of(turnout, "order.py")
    assert "is a folder" in error_of(turnout, ".")


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--conf", "{'a': 1}", "double quotes"),
        ("--conf", "[1]", "not an object"),
        ("--conf", '{"a": NaN}', "NaN is not JSON"),
        ("--logical-date", "14/02/2026", "Write it as 2026-02-14"),
        ("--run-id", "../../escape", "allowed_run_id_pattern"),
        ("--run-id", "", "1 to 250 characters"),
    ],
)
def test_a_bad_option(turnout, option, value, words):
    assert words in error_of(turnout, turnout.write(ONE_TASK), option, value)


def test_a_conf_that_breaks_a_param_starts_no_run(turnout):
    path = turnout.write("from airflow.sdk import Param\ndag = DAG('d', params={'n': Param(1, type='integer')})\n")
    assert "param 'n': 'many' is not of type 'integer'" in error_of(turnout, path, "--conf", '{"n": "many"}')


def test_a_run_id_is_used_once(turnout):
    path = turnout.write(ONE_TASK)
    turnout.run(path, "--run-id", "once")
    assert "already has a run once" in error_of(turnout, path, "--run-id", "once")


def test_a_bad_setting_is_named(turnout):
    turnout.set("core", "parallelism", "lots")
    assert "[core] parallelism is 'lots'" in error_of(turnout, turnout.write(ONE_TASK))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
    ],
    ids=["bom", "crlf", "no final newline", "declared encoding"],
)
def test_a_file_as_editors_save_it(turnout, save):
    path = turnout.folder / "my dag (copy).py"
    path.write_bytes(save(PRELUDE + "with DAG('d'):\n    task(lambda: '''caf\u00e9\n''', task_id='a')()\n"))
    assert turnout.run(path).values == {"a": "caf\u00e9\n"}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_in_an_undeclared_encoding(turnout, encoding):
    path = turnout.folder / "dag.py"
    path.write_bytes((PRELUDE + "# caf\u00e9\n" + ONE_TASK).encode(encoding))
    assert "Save it as UTF-8" in error_of(turnout, path)
