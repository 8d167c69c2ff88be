"""The scheduler as a service, beside Airflow's four: how soon it starts a task, what it costs idle, how it loads."""

import argparse
import statistics
import time

import sites
from common import compile_bytecode, seconds
from sites import Site

DAG = """
import os, time
from airflow.sdk import DAG, task

with DAG("dag_{number}"):
    @task
    def first():
        with open(os.path.join(os.environ["AIRFLOW_HOME"], "began"), "w") as began:
            began.write(str(time.time()))

    first() >> [task(lambda: 1, task_id=f"then_{{number}}")() for number in range(4)]
"""
IDLE_SECONDS = 60


def add_files(site: Site, count: int) -> None:
    for number in range(count):
        (site.dags / f"dag_{number}.py").write_text(DAG.format(number=number))


def at_rest(site: Site) -> dict[str, float]:
    add_files(site, 10)
    with site.running():
        site.await_dags(10)
        delays = []
        # Each of another DAG, so that no import is at hand. The first also waits for the services to start.
        for number in range(6):
            _, queued_at = site.run(f"dag_{number}")
            delays.append(float((site.home / "began").read_text()) - queued_at)
        time.sleep(IDLE_SECONDS)
        before = site.processor_seconds()
        time.sleep(IDLE_SECONDS)
        used = site.processor_seconds() - before
        return {
            "trigger to first task, ms": statistics.median(delays[1:]) * 1000,
            "idle memory, MB of PSS": site.megabytes(),
            "idle processor, % of a core": used / IDLE_SECONDS * 100,
        }


def loading(site: Site, files: int) -> dict[str, float]:
    add_files(site, files)
    began = time.perf_counter()
    with site.running():
        site.await_dags(files)
        from_start = time.perf_counter() - began
    return {
        f"from start to {files:,} files loaded, s": from_start,
        f"dags reserialize of {files:,} files, s": seconds(site.env, site.command, "dags", "reserialize"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--alone", action="store_true", help="without Airflow")
    args = parser.parse_args()
    compile_bytecode()
    for measure in (at_rest, lambda site: loading(site, args.files)):
        results = []
        for make_site in [sites.turnout] if args.alone else [sites.turnout, sites.airflow]:
            with make_site() as site:
                results.append(measure(site))
        ours, *others = results
        for name, value in ours.items():
            beside = "".join(f", Airflow {theirs[name]:.2f}: {value / theirs[name]:.3f} of it" for theirs in others)
            print(f"{name}: Turnout {value:.2f}{beside}", flush=True)


if __name__ == "__main__":
    main()
