import random

import pytest
from chaos import run_chaos
from fault_mix.checks import check_all
from fault_mix.faults import KINDS, SETTINGS, Faults

pytestmark = pytest.mark.deployment


def test_every_try_runs_once_whenever_the_scheduler_dies(turnout):
    assert run_chaos(turnout, seed=1, days=12).total() > 3


@pytest.mark.slow
@pytest.mark.parametrize("is_cluster", [False, True], ids=["sqlite", "cluster"])
def test_no_task_is_lost_or_run_twice_through_one_fault_of_each_kind(request, monkeypatch, is_cluster):
    site = request.getfixturevalue("local" if is_cluster else "turnout")
    if is_cluster:
        site.use_celery(request.getfixturevalue("broker"))
    for name, value in SETTINGS.items():
        site.set(*name.split("."), value)
    for name, value in site.env.items():
        monkeypatch.setenv(name, value)
    faults = Faults(site, rng := random.Random(1), is_cluster=is_cluster)
    faults.begin()
    for kind in rng.sample([*KINDS, "race", "race"], len(KINDS) + 2):
        faults.cause(kind)
    faults.end()

    assert check_all(site) > 20
