"""The files in exported/ are what the export commands of Airflow 3.3.2 wrote."""

import json
import stat
from pathlib import Path

import pytest

from turnout.core.errors import UserError
from turnout.secrets import connections, files

EXPORTED = Path(__file__).parent / "exported"


def exported(turnout, kind):
    return json.loads(turnout(kind, "export", "-").stdout)


@pytest.mark.parametrize("kind", ["connections", "variables", "pools"])
def test_airflows_export_comes_back_out_unchanged(turnout, kind):
    turnout(kind, "import", EXPORTED / f"{kind}.json")
    turnout(kind, "export", "again.json")

    again = turnout.folder / "again.json"
    assert json.loads(again.read_text()) == json.loads((EXPORTED / f"{kind}.json").read_text())
    assert stat.S_IMODE(again.stat().st_mode) == 0o600


@pytest.mark.parametrize("kind", ["connections", "variables", "pools"])
@pytest.mark.parametrize("ending", ["yaml", "env"])
def test_an_export_is_imported_whatever_it_is_called(turnout, kind, ending):
    turnout(kind, "import", EXPORTED / f"{kind}.json")
    names = exported(turnout, kind).keys()
    turnout(kind, "export", f"saved.{ending}")
    turnout.env["TURNOUT_HOME"] = str(turnout.folder / "other")

    turnout(kind, "import", f"saved.{ending}")

    assert exported(turnout, kind).keys() == names


def test_uris_are_spelled_as_airflow_spells_them():
    records = files.read_connections(EXPORTED / "connections.json")

    lines = [f"{conn_id}={connections.to_uri(record)}" for conn_id, record in records.items()]
    assert lines == (EXPORTED / "connections.env").read_text().split()


@pytest.mark.parametrize("ending", ["json", "yaml", "env"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_format_as_windows_saves_it(tmp_path, ending, encoding):
    saved = tmp_path / f"saved.{ending}"
    saved.write_text((EXPORTED / f"connections.{ending}").read_text(), encoding, newline="\r\n")

    found = files.read_connections(saved)

    assert (found["warehouse"].password, found["warehouse"].port) == ("p@ss/wörd #1?", 5432)
    assert (found["pin"].login, found["pin"].password) == ("yes", "007")
    assert (found["api"].host, json.loads(found["api"].extra)["retries"]) == ("https://api.example.com", 3)
    assert (found["local"].host, found["cloud"].conn_type) == ("/var/Data/app.db", "google_cloud_platform")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "", "is empty"),
        ("a.json", '{"db": "ftp://a",}', "not valid JSON: Expecting property name"),
        ("a.json", '{"db": "ftp://a", "db": "ftp://b"}', "'db' is there twice"),
        ("a.json", '{"db": {"pasword": "hunter-two"}}', "Did you mean 'password'"),
        ("a.json", '{"db": {"port": "five"}}', "port must be a whole number"),
        ("a.yaml", "db:\n\tpassword: hunter-two", "line 2 is not valid YAML"),
        ("a.env", "db=postgres://me:hunter-two/x@host", "write / as %2F"),
        ("a.env", "# ours\nhunter-two", "line 2 is not of the form name=value"),
        ("a.env", "db=hunter-two #1", "line 1 has a # after a space"),
    ],
)
def test_a_fault_is_named_without_quoting_a_secret(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)

    with pytest.raises(UserError) as raised:
        files.read_connections(tmp_path / name)

    assert cause in str(raised.value)
    assert "hunter-two" not in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "entries", "cause"),
    [
        ("connections", {"good": "ftp://host", "bad": {"host": "h"}}, "bad has no conn_type"),
        ("variables", {"good": 1, "bad": "\0"}, "bad holds bytes that are not text"),
        ("pools", {"good": {"slots": 1}, "bad": {"slots": -5}}, "bad cannot have -5 slots"),
    ],
)
def test_a_bad_file_changes_nothing(turnout, kind, entries, cause):
    file = turnout.write(json.dumps(entries), "mixed.json", prelude="")

    assert cause in turnout(kind, "import", file, exits=1).stderr
    assert "good" not in exported(turnout, kind)


def test_an_existing_connection_is_replaced_only_on_request(turnout):
    turnout("connections", "add", "pin", "--conn-type", "ssh")

    assert "pin: connection already exists" in turnout("connections", "import", EXPORTED / "connections.env").stdout
    assert exported(turnout, "connections")["pin"]["conn_type"] == "ssh"
    turnout("connections", "import", "--overwrite", EXPORTED / "connections.env")
    assert exported(turnout, "connections")["pin"]["conn_type"] == "ftp"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("postgres://u:p@h/sales  # prod", "postgres://u:p@h/sales"),
        ('"north"\t# it\'s "checked"', "north"),
        ("'a # b'", "a # b"),
        ('"a # b" # c', "a # b"),
        ('{"password": "a #1"}', '{"password": "a #1"}'),
        ('["a #1"] # ours', '["a #1"]'),
        ("#alerts", "#alerts"),
        ("pa#ss$word", "pa#ss$word"),
    ],
)
def test_a_comment_after_a_value_is_not_part_of_it(tmp_path, written, value):
    (tmp_path / ".env").write_text(f"name={written}")
    assert files.read_variables(tmp_path / ".env")["name"].value == value
