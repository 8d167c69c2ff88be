"""Editing a Variable, a connection or a pool that was shown with its secrets masked."""

import json
import random

import pytest

from turnout.core.errors import Conflict, UserError
from turnout.core.limits import Pool
from turnout.core.task_requests import RunSql
from turnout.operations.actor import Actor
from turnout.operations.admin import connections, pools, variables
from turnout.operations.sessions import handlers as sessions
from turnout.secrets import edits
from turnout.secrets.connections import ConnectionRecord
from turnout.secrets.files import VariableRecord
from turnout.secrets.redaction import redact_stored
from turnout.store import connections as stored_connections
from turnout.store import variables as stored_variables
from turnout.store.db.database import Database

STAGING = '{"name":"staging","port":1,"password":"aaa"}'
PROD = '{"name":"prod","port":2,"password":"b\\u00e9b"}'
BOTH = f"[{STAGING},{PROD}]"
BY_NAME = '{"a":{"host":"x","token":"aaa"},"b":{"host":"y","token":"bbb"}}'
URLS = "a=pg://ann:aaa@x/db\nb=pg://ann:bbb@y/db\n"
REFUSED = None


def after_edit(stored, *replacements):
    edited = shown = redact_stored(stored)
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in edited
        edited = edited.replace(old, new, 1)
    try:
        return edits.restored(edited, shown, stored, "It")
    except UserError as error:
        assert "***" in str(error) and "aaa" not in str(error)
        return REFUSED


@pytest.mark.parametrize(
    ("stored", "replacements", "expected"),
    [
        (BOTH, ['{"name":"staging","port":1,"password":"***"},', ""], f"[{PROD}]"),
        (BOTH, ["[", '[{"name":"dev","password":"new"},'], f'[{{"name":"dev","password":"new"}},{STAGING},{PROD}]'),
        (BOTH, ["staging", "test"], BOTH.replace("staging", "test")),
        (BOTH, [":1,", ":5,", ":2,", ":6,"], BOTH.replace(":1,", ":5,").replace(":2,", ":6,")),
        (BOTH, ['{"name":"staging","port":1,"password":"***"},', "", ":2", ":3"], f"[{PROD.replace(':2', ':3')}]"),
        (BOTH, ['{"name":"staging","port":1,"password":"***"},', "", ":2", ":1"], REFUSED),
        (BOTH, ["]", ',{"name":"dev","port":2,"password":"***"}]'], REFUSED),
        (BOTH, ['"password"', '"pass_word"'], REFUSED),
        (BOTH, ["}]", "},]"], REFUSED),
        (BOTH, ["***", "***new"], REFUSED),
        (BOTH, ["***", "new"], BOTH.replace("aaa", "new")),
        (BY_NAME, ['"a"', '"c"'], REFUSED),
        (BY_NAME, [',"b":{"host":"y","token":"***"}', "", '"a"', '"b"'], REFUSED),
        (BY_NAME, ['"x"', '"y"'], BY_NAME.replace('"x"', '"y"')),
        ('{"tokens": ["aaa", "bbb"]}', ['"***", ', ""], REFUSED),
        ('{"tokens": ["aaa", "bbb"]}', ["]", ', "ccc"]'], '{"tokens": ["aaa", "bbb", "ccc"]}'),
        ('{ "v": 1.10,\r\n "é": 1e3, "pwd": 7e0 }', ["1e3", "2"], '{ "v": 1.10,\r\n "é": 2, "pwd": 7e0 }'),
        ('{"token":"aaa","token":"bbb","n":1}', [":1", ":2"], REFUSED),
        ('{"url":"pg://ann:a@a@x/db","note":"***"}', ["@x", "@z"], '{"url":"pg://ann:a@a@z/db","note":"***"}'),
        (URLS, ["a=pg://ann:***@x/db\n", ""], "b=pg://ann:bbb@y/db\n"),
        (URLS, ["a=pg://ann:***@x/db\n", "", "@y", "@z"], REFUSED),
        ("Server=x;Pwd=aaa", ["=x", "=y"], "Server=y;Pwd=aaa"),
        ("Server=x;Pwd=aaa", ["***", "***new"], REFUSED),
        ("no secret", ["no", "***no***"], "***no*** secret"),
    ],
)
def test_a_mask_gets_its_own_secret_back_or_the_edit_is_refused(stored, replacements, expected):
    assert after_edit(stored, *replacements) == expected


@pytest.mark.parametrize("seed", range(3))
def test_no_edit_of_a_list_gives_an_item_the_secret_of_another(seed):
    chance, accepted = random.Random(seed), 0
    for _ in range(300):
        items = [{"name": f"n{each}", "port": chance.randrange(3), "password": f"of-n{each}"} for each in range(4)]
        shown = redact_stored(stored := json.dumps(items))
        edited = chance.sample(json.loads(shown), chance.randint(1, 4))
        for item in chance.sample(edited, chance.randint(0, 1)):
            item["port"] = chance.randrange(4)
        try:
            saved = json.loads(edits.restored(json.dumps(edited), shown, stored, "It"))
        except UserError:
            continue
        accepted += 1
        assert saved == [item | {"password": f"of-{item['name']}"} for item in edited]
    assert accepted > 200


@pytest.fixture
def db(turnout):
    with Database() as database:
        yield database


def test_a_field_that_is_left_alone_keeps_its_bytes(db):
    actor, text = Actor.command_line(), '{ "v": 1.10,\r\n"é":"\\u00e9", "password": "a\\/b" }'
    variables.put(actor, db, [VariableRecord("settings", text, None)])
    shown = variables.redacted(variables.get(db, "settings")).value
    assert shown == text.replace("a\\/b", "***")
    variables.edit(actor, db, "settings", {"value": shown, "description": "new"})
    assert variables.get(db, "settings") == ("settings", text, "new")

    record = ConnectionRecord("c", "http", host="https://me:hush@x", password="pw\n", extra=text)
    connections.add(actor, db, record)
    assert connections.redacted(record).host == "https://me:***@x"
    connections.edit(actor, db, "c", connections.redacted(record).fields())
    assert connections.get(db, "c") == record


def test_a_mask_is_never_stored_as_a_secret(db):
    actor = Actor.command_line()
    variables.put(actor, db, [VariableRecord("api_key", "hush", None)])
    connections.add(actor, db, ConnectionRecord("c", "http", password="hush"))
    for attempt in (
        lambda: variables.edit(actor, db, "api_key", {"value": "***new"}),
        lambda: variables.put(actor, db, [VariableRecord("api_key", "***", None)]),
        lambda: variables.put(actor, db, [VariableRecord("copy", '[{"token": "***"}]', None)]),
        lambda: connections.edit(actor, db, "c", {"password": "new***"}),
        lambda: connections.edit(actor, db, "c", {"extra": '{"token": "***"}'}),
        lambda: connections.put(actor, db, [ConnectionRecord("c", "http", password="***")], overwrite=True),
    ):
        with pytest.raises(UserError, match="only hides a secret"):
            attempt()
    variables.edit(actor, db, "api_key", {"value": "***\n"})
    assert (variables.get(db, "api_key").value, connections.get(db, "c").password) == ("hush", "hush")


def test_an_edit_or_a_deletion_of_what_has_changed_since_is_a_conflict(db):
    actor = Actor.command_line()
    variables.put(actor, db, [VariableRecord("x", "1", None)])
    connections.add(actor, db, ConnectionRecord("x", "http"))
    pools.put(actor, db, [Pool("x", 1)])
    for kind, stamp in (
        (variables, stored_variables.stamp),
        (connections, stored_connections.stamp),
        (pools, pools.stamp),
    ):
        seen = stamp(db, "x")
        kind.edit(actor, db, "x", {"description": "first"}, seen)
        with pytest.raises(Conflict):
            kind.edit(actor, db, "x", {"description": "second"}, seen)
        with pytest.raises(Conflict):
            kind.delete(actor, db, "x", seen)
        assert kind.get(db, "x").description == "first"


def test_sql_in_a_session_cannot_make_a_secret_from_its_mask(db):
    variables.put(Actor.command_line(), db, [VariableRecord("region", "north", None)])
    for sql in (
        "UPDATE variable SET val = val || '!'",
        "INSERT INTO variable (key, val) SELECT 'b', '[' || val FROM variable",
    ):
        assert "cannot copy" in sessions.handle(db, RunSql(sql)).message
