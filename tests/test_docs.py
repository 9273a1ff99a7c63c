"""The docs lead only to what exists, and the README leads to all of them."""

import re

import pytest

from harness import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text())


def anchors_of(page):
    """As GitHub makes them."""
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.+)$", prose_of(page))}


def links_of(page):
    return [link for link in re.findall(r"\]\(([^()\s]+)\)", prose_of(page)) if "://" not in link]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    assert [link for link in links_of(page) if not resolves(link, page)] == []


def test_the_pages_that_messages_and_comments_name_exist():
    links = {link for source in ROOT.glob("src/**/*.[ch]")
             for link in re.findall(r"docs/\w+\.md(?:#[\w-]+)?", source.read_text())}
    assert links
    assert [link for link in links if not resolves(link, README)] == []


def test_the_sources_that_the_architecture_names_exist():
    names = re.findall(r"`([\w/]+\.(?:c|h|py))`", (ROOT / "docs/architecture.md").read_text())
    paths = [str(path) for folder in ("src", "include", "tests", "scripts", "bench")
             for path in (ROOT / folder).rglob("*")]
    assert names
    assert [name for name in names if not any(path.endswith("/" + name) for path in paths)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links_of(README)}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_the_readme_has_every_command(perflite):
    listing = perflite.run("help").out.split("Commands:\n")[1].split("\n\n")[0]
    commands = set(re.findall(r"(?m)^  (\S+)", listing)) - {"help", "version"}
    assert "report" in commands
    assert commands - set(re.findall(r"`([\w-]+)", prose_of(README))) == set()
