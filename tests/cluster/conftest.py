from contextlib import closing

import pytest
from cryptography.fernet import Fernet
from deployment import Deployment
from servers import Redis


@pytest.fixture
def broker(tmp_path):
    server = Redis(tmp_path).start()
    yield server
    server.stop()


@pytest.fixture
def local(tmp_path, postgres):
    """On PostgreSQL, with tasks forked by the scheduler."""
    with closing(Deployment(tmp_path)) as deployment:
        deployment.use_postgres(postgres)
        deployment.set("core", "fernet_key", Fernet.generate_key().decode())
        yield deployment


@pytest.fixture
def turnout(broker, local):
    local.use_celery(broker)
    return local
