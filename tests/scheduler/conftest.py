import pytest
from deployment import Deployment


@pytest.fixture
def turnout(tmp_path):
    deployment = Deployment(tmp_path)
    yield deployment
    deployment.close()
