"""The manual's links resolve, and the paths into it that the source names exist."""

import re

import pytest

from harness import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))
SOURCES = ("bpf", "user", "shim", "tests", "bench", ".ci", "docs/man")
# A path into the manual, in the checkout or as installed.
MANUAL_PATH = re.compile(r"(?:(?<![\w/])docs|doc/accountd)/([\w/.-]+\.(?:md|svg|[13]))\b")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), flags=re.M)}


def links(page):
    """The file and the anchor of each relative link."""
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert [f"{file}#{anchor}" for file, anchor in links(page)
            if not file.exists() or anchor and anchor not in anchors(file)] == []


def test_the_readme_links_to_every_page():
    assert PAGES and set(PAGES) - {file for file, _ in links(README)} == set()


def test_paths_named_in_the_source_exist():
    files = [ROOT / "Makefile", *(file for top in SOURCES for file in (ROOT / top).rglob("*"))]
    named = [(file, path) for file in files if file.is_file()
             for path in MANUAL_PATH.findall(file.read_text(errors="replace"))]
    assert named
    assert [(file, path) for file, path in named if not (ROOT / "docs" / path).exists()] == []
