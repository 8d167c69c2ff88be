"""Every page passes axe's checks, light and dark, and fits a phone. TEST_SCREENSHOTS names a folder for pictures."""

import os
import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from harness import wait_until

ACROSS = "/ /dags /runs /tasks /assets /backfills /variables /connections /pools /activity /no/such/page /login"
OF_DAG = "/ /graph /runs /what-if /checks /code /history /backfills /trigger"
OF_RUN = "/ ?task=after /timeline /details /code /revise?task=broken /tasks/broken /tasks/broken?tab=history"
VIEWS = [("light", 1280), ("dark", 390)]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_page(refused_page, site):
    page, axe, folder, faults = refused_page, Axe(), os.environ.get("TEST_SCREENSHOTS"), {}
    site.finished("etl")
    run = f"/dags/hidden/runs/{site.finished('hidden')}"
    site.reached(f"hold-{(held := site.begin('held'))}")
    wait_until(lambda: "Checks" in site.http.get("/dags/fork/checks").text)
    addresses = [
        *ACROSS.split(),
        *(f"/dags/etl{each}".rstrip("/") for each in OF_DAG.split()),
        *(f"{run}{each}".rstrip("/") for each in OF_RUN.split()),
        "/dags/form/trigger",
        "/dags/fork/checks",
        f"/dags/held/runs/{held}/timeline",
    ]
    for address in addresses:
        assert page.goto(address).status == (404 if "such" in address else 200), address
        for scheme, width in [*VIEWS, *[("dark", 1280)] * bool(folder)]:
            page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
            page.set_viewport_size({"width": width, "height": 800})
            for violation in axe.run(page).response["violations"]:
                for node in violation["nodes"]:
                    faults.setdefault(f"{violation['id']} at {node['html'][:70]}", f"{address}, {scheme}")
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults[f"{address} is too wide"] = f"{width} px"
            if folder:
                page.screenshot(path=f"{folder}/{re.sub(r'[^a-z]+', '_', address)}-{scheme}-{width}.png")
    site.open(f"hold-{held}"), site.open(f"again-{held}")
    assert not faults, "\n".join(map(": ".join, faults.items()))
