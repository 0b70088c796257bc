"""pytest --accountd: fails each test that holds more memory every time that it is run.

The session starts again under the shim. A test that passes is repeated there, and is cleared as
soon as a round of repeats leaves the balance where it was. Any other goes to `accountd gate
--scale`, which runs it alone in new processes, confirms the leak and names the stacks.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import functools
import gc
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any, Callable, TypeVar

import pytest
from _pytest.runner import runtestprotocol

ROUNDS = 4
RUNS_IN_A_ROUND = 2
LEAST_LEAK_BYTES = 8  # in one run: no object is smaller
CACHE_ENTRIES = 128  # functools.lru_cache's default
LARGEST_ENTRY_BYTES = 1 << 20
# The C library keeps every value that an environment variable has ever had.
SETENV_FRAMES = ["__setitem__ (os.py:", "__setitem__ (<frozen os>:"]
EXACT_BALANCE = "accountd_exact_balance_v1"
SKIP_STACKS = "accountd_skip_stacks_v1"
RESTARTED = "ACCOUNTD_PYTEST_SESSION"
SUSPECT = "ACCOUNTD_PYTEST_SUSPECT"  # what ask_gate() tells the runs that it starts

Hook = TypeVar("Hook")
first: Callable[[Hook], Hook] = pytest.hookimpl(tryfirst=True)


class NotRepeatable(Exception):
    pass


def pytest_addoption(parser: Any) -> None:
    group = parser.getgroup("accountd")
    group.addoption("--accountd", action="store_true", help="fail each test that leaks memory")
    group.addoption("--accountd-gate", default="", metavar="OPTIONS",
                    help="more options for 'accountd gate', such as '--suppressions FILE'")
    group.addoption("--accountd-runs", type=int, metavar="N", help="set by the plug-in itself")


def pytest_configure(config: Any) -> None:
    config.addinivalue_line(
        "markers", "accountd(skip=False, limit_bytes=0, runs=10): with --accountd, do not repeat "
        "this test; let it keep so much each run; or confirm a leak from so many runs up")
    if config.option.accountd_runs:
        config.args[:] = json.loads(os.environ[SUSPECT])[:1]


def command_line(config: Any, prelude: str = "") -> list[str]:
    start = (f"{prelude}import sys; sys.path[:] = {sys.path!r}; "
             "import pytest; sys.exit(pytest.main())")
    return [sys.executable, "-c", start, *map(str, config.invocation_params.args)]


def gate_options(config: Any) -> list[str]:
    return shlex.split(config.option.accountd_gate)


def find_uncovered(readings_path: str) -> set[str]:
    """The warnings of pytest and its workers, if the balance of one lacks an allocator."""
    with open(readings_path, encoding="utf-8") as file:
        last = {reading["pid"]: reading for reading in map(json.loads, file) if "pid" in reading}
    name = next((reading["comm"] for reading in last.values()), None)
    return {warning for reading in last.values() if reading["comm"] == name
            for warning in reading["warnings"] if "not covered by the balance" in warning}


def restart_under_shim(config: Any) -> int:
    if not shutil.which("accountd"):
        raise pytest.UsageError("--accountd needs the program accountd on the PATH")
    with tempfile.TemporaryDirectory() as folder:
        readings = os.path.join(folder, "readings.jsonl")
        status = subprocess.call(
            ["accountd", "run", "--quiet", "--mode", "exact", "--sample", "0", "--audit", "off",
             "--interval", "1s", "--jsonl", readings, "--", *command_line(config)],
            cwd=config.invocation_params.dir,
            env={**os.environ, "PYTHONMALLOC": "malloc", RESTARTED: "1"})
        uncovered = find_uncovered(readings) if os.path.exists(readings) else set()
    for warning in sorted(uncovered):
        print(f"accountd: not judged: {warning}", file=sys.stderr)
    if uncovered and not status and "--allow-uncovered" not in gate_options(config):
        print("accountd: --accountd-gate=--allow-uncovered lets the rest pass.", file=sys.stderr)
        return 3
    return status


@first
def pytest_cmdline_main(config: Any) -> int | None:
    if config.option.accountd_runs:
        # The gate must see the test itself, and not pytest-xdist's workers.
        vars(config.option).update(numprocesses=0, dist="no", tx=[], log_file=os.devnull,
                                   basetemp=json.loads(os.environ[SUSPECT])[2])
    elif config.option.accountd and RESTARTED not in os.environ:
        return restart_under_shim(config)
    elif config.option.accountd and not hasattr(ctypes.PyDLL(None), EXACT_BALANCE):
        raise pytest.UsageError(f"accountd's shim is not loaded in {sys.executable}")
    return None


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    if config.option.accountd_runs:
        # The part that names the file differs outside the root folder, as with --pyargs.
        name = json.loads(os.environ[SUSPECT])[1].partition("::")[2]
        items[:] = [item for item in items if item.nodeid.partition("::")[2] == name]


def lists_that_pytest_keeps(item: Any) -> list[list[Any]]:
    """What pytest appends to at each run of a test, and would be taken for the test's leak."""
    return [item._report_sections, item.user_properties, item.own_markers,
            *(fixture._finalizers for fixture in item.accountd_fixtures),
            *(finalizers for finalizers, _ in item.session._setupstate.stack.values())]


@first
def pytest_runtest_teardown(item: Any) -> None:
    if item.config.option.accountd and getattr(item, "_request", None):
        used = item._request._fixture_defs
        overridden = itertools.chain(*item._fixtureinfo.name2fixturedefs.values())
        item.accountd_fixtures = {*used.values(), *overridden}
        item.accountd_folder = (getattr(used.get("tmp_path"), "cached_result", None) or [None])[0]


def run_once(item: Any) -> list[pytest.TestReport]:
    """The fixtures of its class and module stay up for the next run, unless it spoils them."""
    staying = item.session if getattr(item, "accountd_spoils", False) else item.parent
    return runtestprotocol(item, log=False, nextitem=staying)


def tear_down(item: Any, staying: Any) -> pytest.CallInfo[None]:
    return pytest.CallInfo.from_call(
        functools.partial(item.session._setupstate.teardown_exact, staying), "teardown")


@contextlib.contextmanager
def repeating(item: Any) -> Iterator[None]:
    """Keeps the reports of subtests from pytest, which would print and hold each."""
    plugins = item.config.pluginmanager
    call_hook = plugins._inner_hookexec

    def filter_hook(name: str, methods: Any, arguments: Any, first_result: bool) -> Any:
        if name != "pytest_runtest_logreport":
            return call_hook(name, methods, arguments, first_result)
        if arguments["report"].failed:
            pytest.fail(arguments["report"].longreprtext, pytrace=False)
        return []

    plugins._inner_hookexec = filter_hook
    # A collection follows each run, and one of the whole heap would often take longer than it.
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        plugins._inner_hookexec = call_hook


class Balance:
    """The exact balance, less what the environment has come to hold meanwhile."""

    def __init__(self) -> None:
        self.read_all = ctypes.PYFUNCTYPE(ctypes.c_int64)((EXACT_BALANCE, ctypes.PyDLL(None)))
        self.figures = array.array("q", [0, 0, 0])  # ints would themselves be allocated
        self.real_putenv = os.putenv

    def read(self) -> int:
        return int(self.read_all()) - self.figures[0]

    def putenv(self, name: Any, value: Any) -> None:
        self.figures[1] = self.read_all()
        self.real_putenv(name, value)
        self.figures[2] = self.read_all()
        self.figures[0] += self.figures[2] - self.figures[1]


def repeat(item: Any, runs: int) -> None:
    """Runs a test that has already run once, with new fixtures of function scope each time."""
    lengths = [(kept, len(kept)) for kept in lists_that_pytest_keeps(item)]
    for _ in range(runs):
        earlier_folder = item.accountd_folder
        with warnings.catch_warnings(record=True):
            for report in run_once(item):
                if not report.passed:
                    raise NotRepeatable(report.longreprtext)
        for kept, length in lengths:
            del kept[length:]
        # pytest lists these folders to number the next, so each would raise the peak.
        if earlier_folder:
            shutil.rmtree(earlier_folder, ignore_errors=True)
        gc.collect()
    # It holds on to the names of attributes, up to some thousands.
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()


def measure_growth(item: Any, balance: Balance, limit_bytes: int) -> int:
    """The most that the balance rose in a few rounds of repeats; 0 if it came to rest."""
    balances = array.array("q", [0] * (ROUNDS + 1))
    for done in range(ROUNDS + 1):
        repeat(item, RUNS_IN_A_ROUND if done else 1)
        balances[done] = balance.read()
        # A fall may be an earlier test's memory, and would hide a leak.
        if done and 0 <= balances[done] - balances[done - 1] < RUNS_IN_A_ROUND * max(
                limit_bytes + 1, LEAST_LEAK_BYTES):
            return 0
    return max(balances[-1] - min(balances[:-1]), 0)


def keeps_growing(item: Any, limit_bytes: int) -> bool:
    """The gate's runs are too few to fill a cache of the usual size, so that is done here."""
    balance = Balance()
    with repeating(item), pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "putenv", balance.putenv)
        growth_bytes = measure_growth(item, balance, limit_bytes)
        if 0 < growth_bytes < ROUNDS * RUNS_IN_A_ROUND * LARGEST_ENTRY_BYTES:
            repeat(item, CACHE_ENTRIES)
            growth_bytes = measure_growth(item, balance, limit_bytes)
    return growth_bytes > 0


def keeps_growing_with_new_fixtures(item: Any, limit_bytes: int) -> bool:
    """For a test that failed its repeat, perhaps because it changes what its class set up."""
    item.accountd_spoils = True
    closing = tear_down(item, item.session)
    if closing.excinfo:
        raise NotRepeatable(closing.excinfo.exconly())
    return keeps_growing(item, limit_bytes)


def ask_gate(item: Any, limit_bytes: int, runs: int) -> str | None:
    config = item.config
    options = gate_options(config)
    if not any(option.startswith(("--sample", "--min-size")) for option in options):
        options += [f"--ignore-stack={frame}" for frame in SETENV_FRAMES]
    command = command_line(config, f"import ctypes; ctypes.PyDLL(None).{SKIP_STACKS}(1); ")
    # pytest empties its base folder when it starts, so it must not have this run's.
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            ["accountd", "gate", "--quiet", "--scale", f"{runs},{2 * runs}", "--max-growth",
             f"{limit_bytes}/iter", *options, "--", *command, "--accountd-runs={n}"],
            cwd=config.invocation_params.dir, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE, text=True, errors="replace",
            env={"PYTHONHASHSEED": "0", **os.environ,
                 SUSPECT: json.dumps([str(item.path), item.nodeid, folder,
                                      getattr(item, "accountd_spoils", False)])})
    if done.returncode == 0:
        return None
    verdict = "leaks" if done.returncode == 1 else "grows, and could not be judged alone"
    return (f"accountd: {item.nodeid} {verdict}. Here n is how often it ran.\n{done.stderr}"
            "If that is a cache of N entries, add @pytest.mark.accountd(runs=N).")


def judge(item: Any, skip: bool = False, limit_bytes: int = 0, runs: int = 10) -> str | None:
    """What is wrong with a test that has just passed, or None. The marker gives the options."""
    if skip:
        return None
    try:
        try:
            grows = keeps_growing(item, limit_bytes)
        except NotRepeatable:
            grows = keeps_growing_with_new_fixtures(item, limit_bytes)
    except NotRepeatable as failure:
        return (f"accountd: {item.nodeid} fails when it is repeated, so it was not judged. Mend "
                f"that, or add @pytest.mark.accountd(skip=True).\n\n{failure}")
    return ask_gate(item, limit_bytes, runs) if grows else None


def run_for_gate(item: Any, runs: int) -> None:
    """Tears down only the fixtures, so that what the test kept is live at exit."""
    status = 1
    item.accountd_spoils = json.loads(os.environ[SUSPECT])[3]
    try:
        if all(report.passed for report in run_once(item)):
            with repeating(item):
                ctypes.PyDLL(None)[SKIP_STACKS](0)
                repeat(item, runs)
            status = 0
    finally:
        try:
            item.accountd_values = [fixture.cached_result for fixture in item.accountd_fixtures]
            item.session._setupstate.teardown_exact(None)
        finally:
            os._exit(status)


@first
def pytest_runtest_protocol(item: Any, nextitem: Any) -> bool | None:
    if not item.config.option.accountd or not isinstance(item, pytest.Function):
        return None
    if item.config.option.accountd_runs:
        run_for_gate(item, item.config.option.accountd_runs)
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = run_once(item)
    if len(reports) == 3 and all(report.passed for report in reports):
        marker = item.get_closest_marker("accountd")
        if fault := judge(item, **(marker.kwargs if marker else {})):
            reports[1].outcome, reports[1].longrepr = "failed", fault
    closing = tear_down(item, nextitem)
    if closing.excinfo:
        reports[-1] = pytest.TestReport.from_item_and_call(item, closing)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
