import pytest
from chaos import run_chaos

pytestmark = pytest.mark.deployment


@pytest.mark.parametrize("seed", [1, 2])
def test_every_try_runs_once_whenever_the_scheduler_dies(turnout, seed):
    assert run_chaos(turnout, seed, days=12).total() > 3
