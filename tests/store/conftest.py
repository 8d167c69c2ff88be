import pytest

from turnout.store.database import Database


@pytest.fixture
def db(each_database):
    with Database() as database:
        yield database
