"""Python's frames in call sites, against Python's own view of each stack.

ACCOUNTD_PYTHONS lists other interpreters to test, separated by spaces.
"""

import json
import os
import pathlib
import shutil
import signal

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, PYTHON_READER, SHIM, accountd, needs_root,
                     preloading, processes, program, readings, run, wait_for)

SAMPLES = pathlib.Path(__file__).parent / "samples"
STACKS = SAMPLES / "stacks.py"
DEBIAN = "/usr/bin/python3"
LARGE_ONLY = ("--sample", 1, "--min-size", 600_000)


@pytest.fixture(params=os.environ.get("ACCOUNTD_PYTHONS", DEBIAN).split())
def python(request):
    return request.param


def watch(tmp_path, *command, options=LARGE_ONLY, **more):
    summary = tmp_path / "summary.json"
    done = accountd("run", "--audit", "off", "--summary", summary, *options, "--", *command, **more)
    return done, processes(summary)


def site_of(process, size):
    """A bytearray adds a few bytes of its own."""
    (site,) = (site for site in process["sites"]
               if site["frames"] and 0 <= site["live_bytes"] - size < 64)
    return site


def python_frames(site):
    return [[frame["function"], frame["file"], frame["line"]]
            for frame in site["frames"] if frame["function"] and not frame["module"]]


def check_stacks(process, printed):
    stacks = json.loads(printed)
    assert len(stacks) == 14
    for size, expected in stacks.items():
        site = site_of(process, int(size))
        found = python_frames(site)
        assert found == (expected if len(site["frames"]) < 50 else expected[:max(len(found), 40)])
        name, file, line = expected[0]
        assert site["title"] == f"{name} ({os.path.basename(file)}:{line})"


@pytest.mark.parametrize("mode", ["exact", "light"])
def test_functions_files_and_lines(tmp_path, python, mode):
    done, (process,) = watch(tmp_path, python, STACKS, options=(*LARGE_ONLY, "--mode", mode))
    check_stacks(process, done.stdout)
    assert "load_table (stacks.py:" in done.stderr and "stacks lack" not in done.stderr

    names = [frame["function"] if not frame["module"] else os.path.basename(frame["module"])
             for frame in site_of(process, 700_400)["frames"]]
    assert names.index("compare") + 1 < names.index("libc.so.6") < names.index("sort_in_c")
    assert names.index("compare") == names.index("without_the_gil") + 1
    assert names.index("main") == names.index("sort_in_c") + 1


def test_a_forked_child_of_a_shell(tmp_path, python):
    done, tree = watch(tmp_path, "sh", "-c", f"{python} {STACKS} fork; :")
    check_stacks(max(tree, key=lambda process: len(process["sites"] or [])), done.stdout)


def test_frames_that_are_half_built_or_dying_do_no_harm(tmp_path, python):
    done, (process,) = watch(tmp_path, python, SAMPLES / "turmoil.py", options=("--sample", 1),
                             env=preloading(PYTHONMALLOC="malloc_debug"))
    assert done.stdout == "100\n" and any(map(python_frames, process["sites"]))


def test_the_gate_names_and_suppresses_by_python_s_names(tmp_path):
    leak = ("import ctypes\ndef forget():\n ctypes.CDLL(None).malloc(50_000_000)\nforget()")
    command = ("--max-live", "20M", "--audit", "off", "--", DEBIAN, "-c", leak)
    done = accountd("gate", *command, status=1)
    assert "forget (<string>:3)" in done.stdout + done.stderr
    (tmp_path / "rules").write_text("leak:^forget$\n")
    accountd("gate", "--suppressions", tmp_path / "rules", *command)


@needs_root
@pytest.mark.parametrize("hidden", [False, True], ids=["by path", "by memfd"])
def test_injection(tmp_path, public_dir, spawn, python, hidden):
    for built in ACCOUNTD, SHIM, PYTHON_READER:
        shutil.copy(built, tmp_path)
    as_user = AS_NOBODY if hidden else []  # who cannot read tmp_path
    target = spawn(*as_user, python, shutil.copy(STACKS, public_dir), "wait")
    assert target.stdout.readline() == "ready\n"
    descriptors = os.listdir(f"/proc/{target.pid}/fd")
    collector = spawn(tmp_path / "accountd", "--pid", target.pid, "--inject", "-q", *LARGE_ONLY,
                      "--audit", "off", "--jsonl", tmp_path / "jsonl", "--summary", tmp_path / "s")
    wait_for(lambda: any(line["source"] == "injected" for line in readings(tmp_path / "jsonl")),
             "the injection")
    maps = pathlib.Path(f"/proc/{target.pid}/maps").read_text()
    assert ("memfd:libaccountd-python.so" in maps) == hidden
    assert os.listdir(f"/proc/{target.pid}/fd") == descriptors
    print(file=target.stdin, flush=True)
    printed = target.stdout.readline()
    collector.send_signal(signal.SIGINT)
    collector.wait()
    check_stacks(processes(tmp_path / "s")[0], printed)


def test_an_interpreter_that_is_loaded_late_and_unloaded(tmp_path):
    library = run(DEBIAN, "-c", "import sysconfig; print(sysconfig.get_config_var('LDLIBRARY'))")
    code = "def hold():\n return bytearray(900_000)\nhold()"
    watch(tmp_path, program("frames/embedder"), library.stdout.strip(), code,
          options=("--sample", 1, "--giant", 800_000))
    (site,) = (site for site in processes(tmp_path / "summary.json")[0]["sites"]
               if site["kind"] == "giant" and site["allocated_bytes"] == 2 * 900_001)
    assert python_frames(site) == [["hold", "<string>", 2], ["<module>", "<string>", 3]]


def test_other_programs_do_not_load_the_reader():
    maps = run("cat", "/proc/self/maps", env=preloading(SHIM)).stdout
    assert "libaccountd.so" in maps and "libaccountd-python.so" not in maps


def test_a_missing_reader_is_reported(tmp_path):
    for built in ACCOUNTD, SHIM:
        shutil.copy(built, tmp_path)
    done = run(tmp_path / "accountd", "run", "--audit", "off", "--", DEBIAN, "-c", "print(1)")
    assert done.stdout == "1\n"
    assert "could not load libaccountd-python.so" in " ".join(done.stderr.split())


@needs_root
def test_sites_from_probes_say_what_gives_python_s_frames(tmp_path, spawn):
    leak = "import time\nkept = []\nprint(flush=True)\nwhile len(kept) < 3000:\n"
    target = spawn(DEBIAN, "-c", leak + " kept.append(bytes(1 << 20)); time.sleep(0.02)")
    target.stdout.readline()
    spawn(ACCOUNTD, "--pid", target.pid, "-q", "--stacks", 1, "--jsonl", tmp_path / "log")
    wait_for(lambda: "only the shim reads" in str(readings(tmp_path / "log")), "the note")


def test_loading_the_reader_adds_nothing_to_the_balance(tmp_path):
    command = DEBIAN, "-S", "-c", "pass"
    variables = {"PYTHONMALLOC": "malloc", "LC_ALL": "C"}
    done = run("valgrind", "--run-libc-freeres=no", "--undef-value-errors=no", *command,
               env=variables)
    _, (process,) = watch(tmp_path, *command, env=variables)
    assert f"in use at exit: {process['balance_bytes']:,} bytes" in done.stderr
    assert not process["warnings"]


def test_an_allocator_that_maps_memory_under_its_lock_is_not_entered_again():
    run(program("frames/new_thread"), program("frames/libdynamic_tls.so"),
        env=preloading(SHIM, JEMALLOC))


def test_small_objects_have_one_site_a_line_under_pythonmalloc(tmp_path):
    _, (process,) = watch(tmp_path, DEBIAN, SAMPLES / "shop.py", 1, options=("--sample", "16K"),
                          env=preloading(PYTHONMALLOC="malloc"))
    titles = [site["title"] for site in process["peak_sites"]]
    assert titles[0] == "log_in (shop.py:15)" and titles.count(titles[0]) == 1
    assert "Session.__init__ (shop.py:11)" in titles
