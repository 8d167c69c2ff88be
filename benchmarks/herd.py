"""Many DAG files that import pandas, all due at once, from a cold start with six slots."""

import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import sites
from common import WORKLOADS, call, run_parts
from harness import wait_until
from sites import Site

FILES, MANY_FILES = 40, 500
# Long enough for every file to be due for its refresh.
IDLE_SECONDS = 330

turnout = partial(sites.turnout, AIRFLOW__CORE__PARALLELISM="6")


class Herd(NamedTuple):
    seconds: float
    # The most PSS that all processes but the database's had together.
    megabytes: float
    idle_share_of_core: float | None = None


def measure(make_site: Callable[[], AbstractContextManager[Site]], files: int, *, then_idle: bool = False) -> Herd:
    with make_site() as site:
        call(site.env, sys.executable, WORKLOADS / "write_herd.py", site.dags, files)
        done, peak, sampled_at = site.dags / "done.txt", 0.0, 0.0
        with site.running():
            began = site.await_start()

            def is_done() -> bool:
                nonlocal peak, sampled_at
                if time.monotonic() > sampled_at + 1:
                    peak, sampled_at = max(peak, site.megabytes()), time.monotonic()
                return done.exists() and len(done.read_text().splitlines()) >= files

            wait_until(is_done, sites.PATIENCE_SECONDS, pause=0.05)
            herd = Herd(time.monotonic() - began, max(peak, site.megabytes()))
            assert len({line.split()[0] for line in done.read_text().splitlines()}) == files
            assert site.sql(site.count_retried) == [(0,)], "The time includes the wait for a retry."
            assert "still being imported" not in (site.home / "services.log").read_text()
            if then_idle:
                before = site.processor_seconds()
                time.sleep(IDLE_SECONDS)
                herd = herd._replace(idle_share_of_core=(site.processor_seconds() - before) / IDLE_SECONDS)
        return herd


def beside_airflow() -> None:
    ours, theirs = measure(turnout, FILES), measure(sites.airflow, FILES)
    print(f"| The herd of {FILES} | Seconds | Peak memory, MB |\n|---|---|---|")
    for name, herd in [("Turnout", ours), ("Airflow", theirs)]:
        print(f"| {name} | {herd.seconds:.1f} | {herd.megabytes:,.0f} |")
    print(
        f"{theirs.seconds / ours.seconds:.1f} times as fast, in {ours.megabytes / theirs.megabytes:.2f} of the memory."
    )


def many(*, then_idle: bool = False) -> None:
    few, herd = measure(turnout, FILES), measure(turnout, MANY_FILES, then_idle=then_idle)
    ratio = (herd.seconds / MANY_FILES) / (few.seconds / FILES)
    print(f"{FILES} files: {few.seconds:.1f} s, {few.megabytes:,.0f} MB.")
    print(f"{MANY_FILES} files: {herd.seconds:.1f} s, {herd.megabytes:,.0f} MB. Each costs {ratio:.2f} times as much.")
    if herd.idle_share_of_core is not None:
        print(f"Idle for {IDLE_SECONDS} s afterwards: {herd.idle_share_of_core:.2%} of a core.")


def idle() -> None:
    many(then_idle=True)


if __name__ == "__main__":
    run_parts(__doc__, beside_airflow, many, idle)
