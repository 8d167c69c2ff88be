"""Settings and ignore files mean what they mean to Airflow, whose answers are in answers.json."""

import json
from pathlib import Path

import pytest
import setting_cases

from turnout import dag_folder, setting_names, settings
from turnout.core.errors import UserError
from turnout.scheduler import ignored_settings
from turnout.sdk.configuration import conf
from turnout.sdk.exceptions import AirflowConfigException

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())

# Where Turnout differs on purpose. docs/settings.md has each.
OUR_ANSWERS = {
    "an empty secret and a command": ["key"],
    "a secret that the backend lacks": ["<error>"],
    "a key in capitals": ["a"],
    "a lone percent sign": ["p%40ss"],
}
OUR_DEFAULTS = {
    "api.host": "127.0.0.1",
    "celery.broker_url": "",
    "dag_processor.parsing_processes": "8",
    "database.sql_alchemy_conn": "",
    "smtp.smtp_host": "",
}


def airflows(*keys):
    """Airflow 3's answer, and Airflow 2's."""
    return [ANSWERS[version][keys[0]][keys[1]] for version in "32"]


def answer(method, section, *key):
    try:
        return getattr(conf, method)(section, *key)
    except AirflowConfigException:
        return "<error>"


@pytest.mark.parametrize("name", setting_cases.SETTINGS)
def test_a_setting(name, tmp_path, monkeypatch):
    case = setting_cases.SETTINGS[name]
    monkeypatch.delenv("TURNOUT_HOME")
    for variable, value in setting_cases.write_home(tmp_path, case).items():
        monkeypatch.setenv(variable, value)
    # A name that Airflow 3 has dropped still works.
    either = [two if is_dropped(*question) else three for question, three, two in asked(case, name)]
    expected = json.loads(json.dumps(OUR_ANSWERS.get(name, either)).replace("<home>", str(tmp_path)))

    assert [answer(*question) for question in case.questions] == expected
    # What Turnout acts on is what `conf` shows.
    readers = {"get": settings.text, "getint": settings.integer, "getboolean": settings.flag}
    for (method, *setting), right in zip(case.questions, expected, strict=True):
        if method in readers and right != "<error>":
            assert readers[method](*map(str.lower, setting)) == right


def asked(case, name):
    return zip(case.questions, *airflows("settings", name), strict=True)


def is_dropped(method, section, key=""):
    def known(version):
        return {
            *ANSWERS[version]["sensitive"],
            *(name for pair in ANSWERS[version]["renamed"].items() for name in pair),
        }

    return section == "kubernetes_executor" or f"{section}.{key}" in known("2") - known("3")


def test_the_defaults():
    def plain(text):
        return settings.typed((text or "").replace("<home>", "{home}"))

    differing = {
        name: ours
        for name, three in ANSWERS["3"]["defaults"].items()
        for ours in [settings.DEFAULTS[name.partition(".")[0]][name.partition(".")[2]]]
        if (theirs := ANSWERS["2"]["defaults"][name] if three is None else three) is not None
        and plain(ours) != plain(theirs)
    }
    assert differing == OUR_DEFAULTS


@pytest.mark.parametrize("version", ANSWERS)
def test_every_old_name_and_every_secret_is_known(version):
    def parts(name):
        return name.partition(".")[::2]

    renamed = ANSWERS[version]["renamed"]
    unknown = {new for new, old in renamed.items() if parts(old) not in setting_names.spellings(*parts(new))}
    # Each of these was renamed once more, to a setting with another meaning.
    assert unknown <= {"api.page_size", "api.access_logfile"}
    assert [name for name in ANSWERS[version]["sensitive"] if not setting_names.is_sensitive(*parts(name))] == []


@pytest.mark.filterwarnings("ignore:.*hides nothing")
@pytest.mark.parametrize("case", setting_cases.IGNORE_FILES, ids=str)
def test_an_ignore_file(case, tmp_path, monkeypatch):
    syntax, files = case
    monkeypatch.setenv("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", syntax)
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(tmp_path))
    setting_cases.write_dags(tmp_path, files)

    found = sorted(str(path.relative_to(tmp_path)) for path in dag_folder.python_files(tmp_path))
    assert " ".join(found) in airflows("found", str(case))
    assert [name for name in sorted(setting_cases.DAG_FILES) if not dag_folder.is_ignored(tmp_path / name)] == found


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_an_ignore_file_that_is_not_utf_8_is_refused_by_name(tmp_path, encoding):
    (tmp_path / ".airflowignore").write_text("old\nbrouillé", encoding)
    (tmp_path / "old.py").write_text("airflow dag")
    [found] = dag_folder.find(tmp_path)
    with pytest.raises(UserError, match=r"\.airflowignore is not UTF-8"):
        dag_folder.read(found)


def test_a_bad_pattern_and_an_unknown_syntax_are_named(tmp_path, monkeypatch):
    (tmp_path / ".airflowignore").write_text("*.pyc")
    monkeypatch.setenv("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", "regexp")
    with pytest.warns(match=r"'\*\.pyc' is no valid regexp"):
        dag_folder.find(tmp_path)
    monkeypatch.setenv("AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX", "regex")
    with pytest.raises(UserError, match="must be glob or regexp"):
        dag_folder.find(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "value", "cause"), [("CMD", "true", "printed nothing"), ("SECRET", "db", "backend is not set")]
)
def test_a_database_that_cannot_be_looked_up_is_not_taken_for_sqlite(turnout, suffix, value, cause):
    turnout.write("[database]\nsql_alchemy_conn = sqlite:////airflow.db", "home/airflow.cfg", prelude="")
    turnout.env[f"{setting_cases.ENV}_{suffix}"] = value
    said = turnout("db", "check", exits=1).stderr
    assert cause in said
    assert f"[database] sql_alchemy_conn_{suffix.lower()}" in said


def test_a_file_that_is_not_read_is_named(tmp_path, monkeypatch):
    def warning():
        (only,) = ignored_settings.warnings(foreground=True)
        return only

    monkeypatch.setenv("AIRFLOW_CONFIG", str(tmp_path / "absent.cfg"))
    assert "since TURNOUT_HOME is set" in warning()
    monkeypatch.delenv("TURNOUT_HOME")
    assert "there is no such file" in warning()
    monkeypatch.setenv("AIRFLOW_CONFIG", str(tmp_path))
    with pytest.raises(UserError, match="cannot be read: Is a directory"):
        settings.text("core", "executor")
