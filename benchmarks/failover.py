"""With default settings, on PostgreSQL and Redis: how soon work moves on, and the memory of each kind of process."""

import signal
import time

import psutil
import sites
from common import compile_bytecode
from harness import wait_until
from sites import Site

SLEEPER = """
import time
from airflow.sdk import DAG, task

with DAG("d"):
    task(lambda: time.sleep(600), task_id="t", retries=9, retry_delay=0)()
"""


def process_of(owner: str) -> psutil.Process:
    return psutil.Process(int(owner.split("-")[1]))


def seconds_to_replace(site: Site, query: str, which: signal.Signals) -> float:
    ((old,),) = wait_until(lambda: site.sql(query))
    victim, began = process_of(old), time.monotonic()
    victim.send_signal(which)
    wait_until(lambda: site.sql(query) not in ([], [(old,)]), 120, pause=0.1)
    taken = time.monotonic() - began
    victim.kill()
    return taken


def main() -> None:
    compile_bytecode()
    scheduler = "SELECT owner FROM turnout_runs WHERE owner LIKE 'scheduler-%'"
    worker = "SELECT worker FROM turnout_tickets WHERE worker IS NOT NULL AND NOT is_over"
    with sites.cluster(schedulers=3, workers=3) as site, site.running():
        (site.dags / "d.py").write_text(SLEEPER)
        site("dags", "trigger", "d", "-r", "r")
        wait_until(lambda: site.sql(worker))
        time.sleep(15)
        for name, query in [("scheduler", scheduler), ("worker", worker)]:
            head = process_of(site.sql(query)[0][0])
            memory = sum(each.memory_full_info().pss for each in (head, *head.children(recursive=True))) / 1e6
            print(f"a {name} with one task running, and all its processes: {memory:.0f} MB of PSS")
        for name, query in [("scheduler", scheduler), ("worker", worker)]:
            for which in (signal.SIGKILL, signal.SIGSTOP):
                print(
                    f"after {which.name} of a {name}, another goes on in {seconds_to_replace(site, query, which):.1f} s"
                )
        site("dags", "mark", "d", "r", "failed", "-y")


if __name__ == "__main__":
    main()
