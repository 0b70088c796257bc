import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("harness", "long.jobs", "runtimes.oracles")
import harness  # noqa: E402

# A shell starts a background job with these ignored, which a test's programs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
# They would change the size of what the tests read. Readline sets them, unseen by os.environ.
for name in "COLUMNS", "LINES":
    os.environ.pop(name, None)
    os.unsetenv(name)


@pytest.fixture(params=[None, harness.JEMALLOC], ids=["glibc", "jemalloc"])
def allocator(request):
    """The library to preload for each first-class allocator."""
    return request.param


@pytest.fixture
def spawn():
    """Starts programs in sessions of their own, which are killed when the test ends."""
    started = []

    def start(*argv, **options):
        options.setdefault("stdin", subprocess.PIPE)
        options.setdefault("stdout", subprocess.PIPE)
        started.append(subprocess.Popen([str(arg) for arg in argv], text=True,
                                        start_new_session=True, **options))
        return started[-1]

    yield start
    for child in started:
        try:
            os.killpg(child.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        child.wait()


@pytest.fixture
def redis(tmp_path):
    return harness.Redis(tmp_path)


@pytest.fixture
def public_dir():
    """A folder that any user may write, holding copies of the collector and the shim."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        for built in harness.ACCOUNTD, harness.SHIM, harness.PYTHON_READER:
            shutil.copy(built, name)
        yield pathlib.Path(name)


def pytest_sessionfinish(session):
    """CI has every privilege and package, so only a kernel's lack may cause a skip there."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skips = [str(report.longrepr) for report in reporter.stats.get("skipped", [])]
    if os.environ.get("CI") and any("the kernel lacks" not in skip for skip in skips):
        reporter.write_line("a test skipped in CI")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
