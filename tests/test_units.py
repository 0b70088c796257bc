"""Runs each cmocka program, so that one command and one count cover every test."""

import pytest

from harness import BUILD, ROOT, run

SOURCES = sorted(path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("tests/*/test_*.c"))


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_cmocka(source):
    done = run(BUILD / source)
    assert "PASSED" in done.stderr and "SKIPPED" not in done.stderr
