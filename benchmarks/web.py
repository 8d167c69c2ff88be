"""The web server: what pages weigh, what stored runs and a huge log cost it, and what it costs the scheduler."""

import re
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import httpx
import psutil
import sites
from busy_site import fill
from common import WORKLOADS, run_parts
from contestants import outcome_of
from endurance import add_dag, copy_first_run
from harness import wait_until
from servers import free_port
from sites import Site

PASSWORD = "only for a benchmark"
LADDER_RUNGS = 250
HOURLY = """
import pendulum
from airflow.sdk import DAG, task

with DAG("hourly", schedule="@hourly", start_date=pendulum.datetime(2024, 1, 1, tz="Europe/Berlin")):
    task(lambda: 1, task_id="t")()
"""


@contextmanager
def served(
    make: Callable[..., AbstractContextManager[Site]] = sites.turnout, **more: str
) -> Iterator[tuple[Site, httpx.Client]]:
    port = free_port()
    with make(**more) as site, httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        site.services = [["scheduler"], ["api-server", "--port", str(port)]]
        site("users", "create", "--username", "u", "--password", PASSWORD, "--role", "Admin")

        def token() -> str | None:
            with suppress(httpx.ConnectError):
                return http.post("/auth/token", json={"username": "u", "password": PASSWORD}).json()["access_token"]
            return None

        with site.running():
            http.headers["Authorization"], http.timeout = f"Bearer {wait_until(token)}", 120
            yield site, http


def pages(dag_id: str, run_id: str, task_id: str) -> dict[str, str]:
    dag, run = f"/dags/{dag_id}", f"/dags/{dag_id}/runs/{run_id}"
    return {
        "DAG list": "/dags",
        "grid": dag,
        "runs": f"{dag}/runs",
        "graph with a reason": f"{run}?task={task_id}",
        "what if": f"{dag}/what-if",
        "timeline": f"{run}/timeline",
        "task": f"{run}/tasks/{task_id}",
    }


def reply_ms(http: httpx.Client, address: str) -> float:
    return http.get(address).raise_for_status().elapsed.total_seconds() * 1000


def weight() -> None:
    with served(WORKLOAD_SIZE=str(LADDER_RUNGS)) as (site, http):
        add_dag(site)
        (site.dags / "ladder.py").write_text((WORKLOADS / "ladder.py").read_text())
        for dag_id, task_id in [("d", "t4"), ("ladder", "left_1")]:
            run_id, _ = [site.run(dag_id) for _ in range(10)][-1]
            for name, address in pages(dag_id, run_id, task_id).items():
                page = http.get(address).raise_for_status()
                parts = [page, *map(http.get, set(re.findall(r'"(/static/[^"]+)"', page.text)))]
                kilobytes = sum(part.num_bytes_downloaded for part in parts) / 1000
                ms = statistics.median(reply_ms(http, address) for _ in range(5))
                print(f"{name} of {dag_id}, with an empty cache: {kilobytes:.0f} KB as sent, {ms:.0f} ms")


def stored_runs() -> None:
    with served() as few, served() as many:
        for (site, _), count in [(few, 10_000), (many, 100_000)]:
            add_dag(site)
            site.run("d")
            copy_first_run(site, count)
        api = "/api/v2/dags/d/dagRuns"
        for name, address in {
            **pages("d", "copy_5000", "t4"),
            "API: DAGs": "/api/v2/dags",
            "API: a run's tasks": f"{api}/copy_5000/taskInstances",
            "API: runs, by cursor": f"{api}?order_by=-id&cursor=",
            "API: runs, counted": f"{api}?order_by=-id",
            "metrics": "/metrics",
        }.items():
            rounds = [(reply_ms(few[1], address), reply_ms(many[1], address)) for _ in range(21)]
            small, large = (statistics.median(column) for column in zip(*rounds, strict=True))
            print(f"{name}: {small:.1f} ms with 10,000 runs, {large:.1f} with 100,000: {large / small:.2f} times")


def across(make: Callable[..., AbstractContextManager[Site]]) -> None:
    with served(make) as (site, http):
        fill(site, http)
        week, month = (time.strftime("%Y-%m-%d", time.gmtime(time.time() - days * 86400)) for days in (7, 30))
        for address in [
            *("/", f"/?since={week}", "/dags", "/dags?show=failed", "/dags?tag=team_3", "/pools"),
            *("/runs", "/runs?state=failed", "/runs?tag=team_3", "/runs?dag=d7&state=failed", f"/runs?until={week}"),
            *("/tasks", "/tasks?state=failed", "/tasks?state=running", "/tasks?state=skipped", "/tasks?pool=narrow"),
            *("/tasks?queue=unused", "/tasks?dag=d7&state=failed", "/tasks?tag=team_3&state=failed"),
            *(f"/tasks?since={month}&until={week}", "/runs/revise?dag=d7&state=failed&every=on"),
            f"/tasks/revise?state=failed&every=on&since={time.strftime('%FT%T', time.gmtime(time.time() - 3 * 3600))}",
            *(f"/dags/d500{tab}" for tab in ("", f"?date={week}", "/runs", "/history", "/trigger", "/checks")),
            *(f"/dags/d500/runs/scheduled__5{view}" for view in ("", "/timeline")),
            *("/activity", "/activity?q=nowhere", "/activity?event=pool"),
        ]:
            kilobytes = len(http.get(address).raise_for_status().content) / 1000
            ms = statistics.median(reply_ms(http, address) for _ in range(7))
            print(f"{address}: {ms:.0f} ms, {kilobytes:.0f} KB before compression", flush=True)
        (site.dags / "hourly.py").write_text(HOURLY)
        wait_until(lambda: http.get("/dags/hourly").is_success, pause=1)
        for name, last in [("month", "2024-01-31"), ("year", "2024-12-31")]:
            form = {"from": "2024-01-01", "to": last, "max_active_runs": "1"}
            replies = (http.post("/dags/hourly/backfills/new", data=form).raise_for_status() for _ in range(7))
            ms = statistics.median(each.elapsed.total_seconds() * 1000 for each in replies)
            print(f"the preview of an hourly backfill for a {name}: {ms:.0f} ms")


def across_sqlite() -> None:
    across(sites.turnout)


def across_postgres() -> None:
    across(lambda: sites.cluster(workers=0))


def huge_log() -> None:
    with served() as (site, http):
        add_dag(site)
        address = pages("d", site.run("d")[0], "t4")["task"]
        server = psutil.Process(site.processes[1].pid)
        small, before = statistics.median(reply_ms(http, address) for _ in range(11)), server.memory_info().rss
        (log,) = (path for path in site.home.glob("logs/**/*.log") if "t4" in str(path.relative_to(site.home)))
        with log.open("a") as lines:
            lines.writelines(f"[2026-01-01 00:00:00] {{d.py:1}} INFO - {'row ' * 15}\n" * 10_000 for _ in range(1010))
        large, peak = statistics.median(reply_ms(http, address) for _ in range(11)), 0
        with http.stream("GET", f"{address}/log", headers={"Accept-Encoding": "identity"}) as download:
            for _ in download.iter_raw(2**24):
                peak = max(peak, server.memory_info().rss)
        print(f"a log of {log.stat().st_size / 1e9:.1f} GB opens in {large:.0f} ms, one of two lines in {small:.0f} ms")
        print(f"opening and downloading it adds {(peak - before) / 1e6:.0f} MB to the server's {before / 1e6:.0f} MB")


def browsing() -> None:

    def chain_ms() -> float:
        return outcome_of(None, site.sql(site.select_tasks, run_id=site.run("chain")[0])).ms

    def while_browsing(pause: float) -> float:
        def browse() -> None:
            while not done.is_set():
                for address in addresses:
                    http.get(address).raise_for_status()
                    done.wait(pause)

        done, reader = threading.Event(), threading.Thread(target=browse)
        reader.start()
        try:
            return chain_ms()
        finally:
            done.set()
            reader.join()

    with served(WORKLOAD_SIZE="500") as (site, http):
        (site.dags / "chain.py").write_text((WORKLOADS / "chain.py").read_text())
        add_dag(site)
        addresses = pages("d", site.run("d")[0], "t4").values()
        time.sleep(2)
        for name, pause in [("ten pages a second", 0.1), ("pages without a pause", 0)]:
            ratio = statistics.median(while_browsing(pause) / chain_ms() for _ in range(5))
            print(f"beside {name}, the chain takes {ratio:.2f} times as long")


if __name__ == "__main__":
    run_parts(__doc__, weight, stored_runs, across_sqlite, across_postgres, huge_log, browsing)
