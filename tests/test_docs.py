"""The docs' links lead somewhere, and their first steps give what they show."""

import re

from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name}: {path}#{anchor}"
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
        for target in [page.parent / path if path else page]
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_shows_what_why_says(turnout):
    turnout.run(ROOT / "examples/shipping.py")
    assert turnout("why", "shipping", "archive").stdout in (ROOT / "README.md").read_text()


def test_the_page_on_starting_shows_what_why_says(turnout):
    page = (ROOT / "docs/start.md").read_text()
    file = turnout.write(re.search(r"```python\n(.*?)```", page, flags=re.DOTALL)[1], "orders.py", prelude="")
    turnout.run(file, "--conf", '{"rows": 3}')
    assert turnout("why", "orders", "publish").stdout in page
