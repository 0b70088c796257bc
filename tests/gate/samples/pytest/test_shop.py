"""A project's tests, for the plug-in to judge. Those named test_leak... leak."""

import functools
import logging
import subprocess
import unittest
import warnings

import pytest

KEPT = []
RUNS = {"once": 0}


def remember(count):
    KEPT.extend(f"session {len(KEPT)}" for _ in range(count))


@functools.lru_cache
def lookup(key):
    return bytearray(1000)


@pytest.fixture(scope="module")
def database():
    yield {}
    with open("torn-down", "a") as log:
        log.write("once\n")


@pytest.fixture(scope="session")
def helper():
    """The gate waits for every process, so its runs too must tear this down."""
    with subprocess.Popen(["sleep", "1000"]) as process:
        yield
        process.kill()


@pytest.fixture
def rows(database):
    return []


def test_peaks_high():
    assert len([str(i) for i in range(50000)]) == 50000


def test_leak_of_strings(helper):
    remember(1000)


def test_uses_fixtures(rows, tmp_path, monkeypatch, caplog, record_property):
    rows.append(bytearray(10000))
    (tmp_path / "new").mkdir()
    monkeypatch.setenv("SHOP", str(tmp_path))
    record_property("shop", "open")
    logging.warning("logged")
    warnings.warn("warned")
    print("printed")
    assert len(rows) == len(caplog.records) == 1


def test_asks_for_a_fixture(request):
    assert request.getfixturevalue("tmp_path").is_dir()


def test_fills_a_cache():
    lookup(object())


@pytest.mark.accountd(limit_bytes=2000)
def test_keeps_what_it_may():
    KEPT.append(bytearray(1000))


def test_cannot_be_repeated():
    RUNS["once"] += 1
    assert RUNS["once"] == 1


@pytest.mark.accountd(skip=True)
def test_is_let_off():
    remember(10)


class TestSpoiling:
    @classmethod
    def setup_class(cls):
        cls.stock = {"apple"}

    def test_changes_what_its_class_set_up(self):
        self.stock.remove("apple")


class TestCase(unittest.TestCase):
    def test_method(self):
        with self.subTest():
            self.block = bytearray(1000)
