"""Every page passes axe's checks and fits a phone. Those of assets and backfills are in `test_dependencies`."""

import pytest
from harness import wait_until
from page_checks import faults_of

ACROSS = "/ /dags /runs /tasks /variables /connections /pools /activity /tokens /no/such/page /login"
SELECTIONS = "/runs/revise?every=on&dag=hidden&action=clear /tasks/revise?every=on&dag=hidden&action=success"
OF_DAG = "/ /graph /runs /what-if /code /history /next-run"
OF_RUN = "/ ?task=after /timeline /details /revise?task=broken /tasks/broken /tasks/broken?tab=history"


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_page(refused_page, site):
    site.finished("etl")
    run = f"/dags/hidden/runs/{site.finished('hidden')}"
    site.reached(f"hold-{(held := site.begin('held'))}")
    wait_until(lambda: "Checks" in site.http.get("/dags/fork/checks").text)
    addresses = [
        *ACROSS.split(),
        *SELECTIONS.split(),
        *(f"/dags/etl{each}".rstrip("/") for each in OF_DAG.split()),
        *(f"{run}{each}".rstrip("/") for each in OF_RUN.split()),
        "/dags/form/trigger",
        "/dags/fork/checks",
        f"/dags/held/runs/{held}/timeline",
    ]
    faults = {}
    for address in addresses:
        assert refused_page.goto(address).status == (404 if "such" in address else 200), address
        faults |= faults_of(refused_page)
    site.open(f"hold-{held}"), site.open(f"again-{held}")
    assert faults == {}
