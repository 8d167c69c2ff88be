"""The tests' chaos, for longer and with any seed."""

import os
import random
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from common import run_parts

# isort: split
from chaos import run_chaos
from cryptography.fernet import Fernet
from deployment import Deployment
from fault_mix.checks import check_all, waits_of_healthy_dag
from fault_mix.faults import KINDS, SETTINGS, Faults
from servers import Redis, running_postgres

SEED = int(os.environ.get("SEED", random.randrange(10**6)))
FAULTS = int(os.environ.get("FAULTS", 1000))


@contextmanager
def new_site() -> Iterator[Deployment]:
    """Its folder is kept if a check fails."""
    print(f"SEED={SEED}, in {(folder := tempfile.mkdtemp(prefix='turnout-chaos-'))}", flush=True)
    with closing(Deployment(Path(folder))) as site:
        yield site
    shutil.rmtree(folder)


def crashes() -> None:
    with new_site() as site:
        kills = run_chaos(site, SEED, runs := 300)
    print(f"{runs} runs, none missing or doubled, and no try ran twice. Killed: {dict(kills)}")


def sqlite() -> None:
    with new_site() as site:
        _cause_faults(site, is_cluster=False)


def cluster() -> None:
    with running_postgres(durable=True) as postgres, tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        stack.callback((broker := Redis(Path(folder)).start()).stop)
        site = stack.enter_context(new_site())
        site.use_postgres(postgres.new_database())
        site.use_celery(broker)
        site.set("core", "fernet_key", Fernet.generate_key().decode())
        _cause_faults(site, is_cluster=True)


def _cause_faults(site: Deployment, *, is_cluster: bool) -> None:
    for name, value in SETTINGS.items():
        site.set(*name.split("."), value)
    os.environ.clear()
    os.environ.update(site.env)
    faults, began = Faults(site, rng := random.Random(SEED), is_cluster=is_cluster), time.monotonic()
    faults.begin()
    while faults.counts.total() < FAULTS:
        if faults.cause(*rng.choices(list(KINDS), list(KINDS.values()))):
            time.sleep(rng.uniform(0, 0.3))
    faults.end()
    print(f"{FAULTS:,} faults in {time.monotonic() - began:.0f} s: {dict(faults.counts)}")
    waits = waits_of_healthy_dag(site, faults.outages)
    (median, _), (longest, due) = waits[len(waits) // 2], waits[-1]
    print(f"The healthy DAG's {len(waits):,} runs waited {median:.2f} s, and {longest:.2f} s at most.")
    print("Around that one:", *(kind for at, kind in faults.history if due - 3 < at < due + longest))
    print(f"None of {check_all(site):,} tries was lost or ran twice.")


if __name__ == "__main__":
    run_parts(__doc__, crashes, sqlite, cluster)
