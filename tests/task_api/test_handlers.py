"""The table of task requests."""

import typing

from turnout.core.task_requests import ApiRequest, GetVariable, SetVariable
from turnout.store.db.database import Database
from turnout.task_api import handlers


def test_every_request_has_a_row_and_overriding_one_leaves_the_table_as_it_was():
    with Database() as db:
        api = handlers.for_database(db, lambda request: None)
        api.handle(SetVariable("key", "stored"))
        other = api.overriding({GetVariable: lambda request: "overridden"})

        assert set(api._handlers) == set(typing.get_args(ApiRequest))
        assert [each.handle(GetVariable("key")) for each in (api, other)] == ["stored", "overridden"]
