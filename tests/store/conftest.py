import pytest

from turnout.store.db.database import Database


@pytest.fixture
def db(each_database):
    with Database() as database:
        yield database
