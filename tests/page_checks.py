"""Runs axe's checks on pages, light and dark, and sees that they fit a phone."""

import os
import re

from axe_playwright_python.sync_playwright import Axe

VIEWS = [("light", 1280), ("dark", 390)]


def faults_of(page):
    """Those of the page that is open. TEST_SCREENSHOTS names a folder for pictures of it."""
    faults, folder, address = {}, os.environ.get("TEST_SCREENSHOTS"), page.url.split("/", 3)[3]
    for scheme, width in [*VIEWS, *[("dark", 1280)] * bool(folder)]:
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        page.set_viewport_size({"width": width, "height": 800})
        for violation in Axe().run(page).response["violations"]:
            faults[f"{violation['id']} at {violation['nodes'][0]['html'][:100]}"] = f"/{address}, {scheme}"
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults[f"/{address} is too wide"] = f"{width} px"
        if folder:
            page.screenshot(path=f"{folder}/{re.sub(r'[^a-z]+', '_', address)[:60]}-{scheme}-{width}.png")
    return faults
