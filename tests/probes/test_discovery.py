"""Which allocators a process has, and the warning for each that the balance misses."""

import pathlib
import re
import shutil
import subprocess

import pytest

from harness import (ACCOUNTD, AS_NOBODY, JEMALLOC, SHIM, accountd, needs_root, preloading,
                     processes, program, run, wait_for)
from probes.rig import MIMALLOC, TCMALLOC, Puppet, Watch, allocators, warnings
from probes.test_doctor import verdicts

SERVES, IDLE, DOUBTED = ("serving", True), ("idle", False), ("unknown", False)
ROOM_FOR_TLS = "glibc.rtld.optional_static_tls=16384"


def run_to_its_end(tmp_path, path, library=None, commands=""):
    """The process is gone before its maps can be read, and nothing is probed."""
    accountd("run", "--audit", "off", "--summary", tmp_path / "s", "--", path, input=commands,
             env=preloading(library))
    return processes(tmp_path / "s")[0]


@pytest.mark.parametrize("name, library, expected", [
    ("puppet", None, {"glibc": SERVES}),
    ("puppet", JEMALLOC, {"jemalloc": SERVES, "glibc": IDLE}),
    ("puppet", MIMALLOC, {"mimalloc mi_": SERVES, "glibc": IDLE}),
    ("puppet", TCMALLOC, {"tcmalloc tc_": SERVES, "glibc": IDLE}),
    ("puppet", f"{TCMALLOC}:{JEMALLOC}", {"tcmalloc tc_": SERVES, "jemalloc": IDLE, "glibc": IDLE}),
    ("puppet_unused", None, {"jemalloc je_": IDLE, "glibc": SERVES}),
])
def test_a_covered_process_has_no_warning(tmp_path, name, library, expected):
    process = run_to_its_end(tmp_path, program(f"probes/{name}"), library)
    assert allocators(process) == expected
    assert "covered" not in warnings(process)


@pytest.mark.parametrize("name, bundled, state, words", [
    ("puppet_je", "jemalloc je_", DOUBTED, "The jemalloc (je_) in"),
    ("puppet_arrow", "jemalloc je_arrow_", DOUBTED, "The jemalloc (je_arrow_) in"),
    ("puppet_debuglink", "jemalloc je_", DOUBTED, "The jemalloc (je_) in"),
    ("puppet_rust", "jemalloc _rjem_", DOUBTED, "The jemalloc (_rjem_) in"),
    ("puppet_stripped", "jemalloc", DOUBTED, "The stripped jemalloc in"),
    ("puppet_plain", "jemalloc", ("serving", False), "serves calls"),
])
def test_a_bundled_allocator_is_named_with_its_remedy(tmp_path, name, bundled, state, words):
    process = run_to_its_end(tmp_path, program(f"probes/{name}"))
    assert allocators(process)[bundled] == state
    [warning] = [text for text in process["warnings"] if "not covered" in text]
    assert words in warning and name in warning and "libaccountd.a" in warning


def test_a_stripped_jemalloc_gives_away_its_prefix(tmp_path):
    stripped = program("probes/puppet_stripped").read_bytes()
    marked = stripped.replace(b"/etc/malloc.conf\0", b"_RJEM_MALLOC_CONF\0"[1:], 1)
    assert marked != stripped
    shutil.copy(program("probes/puppet_stripped"), tmp_path / "tool")
    (tmp_path / "tool").write_bytes(marked)
    assert "jemalloc rjem_" in allocators(run_to_its_end(tmp_path, tmp_path / "tool"))


def test_the_collector_is_not_taken_for_an_allocator(tmp_path):
    accountd("run", "--summary", tmp_path / "s", "--", SHIM.with_name("accountd"), "--version")
    assert allocators(processes(tmp_path / "s")[0]) == {"glibc": SERVES}


@needs_root
@pytest.mark.parametrize("name, status", [("puppet_je", 3), ("puppet_unused", 0)])
def test_the_gate_needs_no_privilege_to_know_that_it_is_blind(public_dir, name, status):
    shutil.copy(program(f"probes/{name}"), public_dir)
    run(*AS_NOBODY, public_dir / "accountd", "gate", "--audit", "off", "--max-live", "1G", "--",
        public_dir / name, status=status)


def test_a_library_loaded_later_is_found(spawn, watch):
    puppet = Puppet(spawn, env=preloading(SHIM, GLIBC_TUNABLES=ROOM_FOR_TLS))
    watching = watch(puppet.pid, "--audit", "off")
    watching.until(lambda reading: reading["allocators"])
    puppet.tell(f"load {program('probes/plugin.so')}")
    assert allocators(watching.warned("plugin.so"))["jemalloc je_arrow_"] == DOUBTED


def test_an_allocator_that_is_loaded_too_late_to_serve_is_idle(spawn, watch):
    puppet = Puppet(spawn)
    puppet.tell(f"load {MIMALLOC}")
    found = allocators(watch(puppet.pid).until(lambda reading: reading["allocators"]))
    assert (found["glibc"][0], found["mimalloc mi_"][0]) == ("serving", "idle")


@needs_root
def test_probes_settle_whether_an_allocator_is_idle(spawn, watch):
    puppet = Puppet(spawn, "puppet_je")
    watching = watch(puppet.pid).attached()
    puppet.tell(f"load {MIMALLOC}")
    watching.until(lambda reading: allocators(reading)["jemalloc je_"] == ("idle", True))
    puppet.tell("cycle 1")
    assert allocators(watching.stop())["jemalloc je_"] == SERVES


def test_a_stripped_program_gets_no_balance_from_its_idle_libc(spawn, watch):
    puppet = Puppet(spawn, "puppet_stripped")
    puppet.tell("keep 100 100000")
    process = watch(puppet.pid).warned("serves calls")
    assert allocators(process)["jemalloc"] == ("serving", False)
    assert process["balance_bytes"] is None


@needs_root
def test_a_malloc_in_a_file_that_cannot_be_read_is_not_credited_to_libc(spawn, public_dir):
    [library] = pathlib.Path("/usr/lib").glob(f"*/{JEMALLOC}")
    for file in library, program("probes/puppet"):
        shutil.copy(file, public_dir)
    puppet = Puppet(spawn, public_dir / "puppet", under=AS_NOBODY,
                    env=preloading(public_dir / JEMALLOC))
    (public_dir / JEMALLOC).unlink()
    watching = Watch(spawn, public_dir, puppet.pid, command=[*AS_NOBODY, public_dir / "accountd"])
    assert allocators(watching.warned(f"malloc is in {public_dir}"))["glibc"] == DOUBTED
    found = allocators(watching.until(lambda reading: "jemalloc" in allocators(reading)))
    assert found["jemalloc"] == DOUBTED


def test_a_file_that_went_with_its_process_is_not_passed_over_in_silence(tmp_path):
    shutil.copy("/bin/rm", tmp_path)
    accountd("run", "--interval", "10s", "--summary", tmp_path / "s", "--", tmp_path / "rm",
             tmp_path / "rm")
    [process] = processes(tmp_path / "s")
    assert allocators(process) == {"glibc": SERVES}
    assert f"{tmp_path}/rm is deleted" in warnings(process)


def test_the_gate_cannot_pass_a_file_that_nobody_searched(tmp_path):
    shutil.copy("/bin/rm", tmp_path)
    done = accountd("gate", "--interval", "10s", "--max-live", "1G", "--", tmp_path / "rm",
                    tmp_path / "rm", status=3)
    assert "is deleted" in " ".join((done.stdout + done.stderr).split())


@needs_root
def test_a_file_that_is_deleted_once_it_was_searched_hides_nothing(spawn, public_dir):
    shutil.copy(program("probes/puppet"), public_dir)
    shutil.copy(next(pathlib.Path("/usr/lib").glob(f"*/{JEMALLOC}")), public_dir)
    puppet = Puppet(spawn, public_dir / "puppet", under=AS_NOBODY,
                    env=preloading(public_dir / SHIM.name, public_dir / JEMALLOC))
    watching = Watch(spawn, public_dir, puppet.pid, command=[*AS_NOBODY, public_dir / "accountd"])
    watching.until(lambda reading: reading["allocators"])
    (public_dir / JEMALLOC).unlink()
    assert "deleted" not in warnings(watching.stop())


def test_a_static_program_that_links_the_shim_is_not_told_to_link_it(tmp_path):
    accountd("run", "--summary", tmp_path / "s", "--", program("linked/bundled-static"), 3, 10)
    said = warnings(processes(tmp_path / "s")[0])
    assert "with the shared libc" in said and "link it with libaccountd.a" not in said


def fingerprints(family):
    """The strings that the product looks for."""
    table = (pathlib.Path(__file__).parents[2] / "user/allocators/discovery/family.c").read_text()
    strings = re.search(f'"{family}", {{(.*?)}}', table, re.DOTALL)[1]
    return [text.replace("~", "").encode() for text in re.findall(r'"(.*)"', strings)]


def reword(original, copy, strings):
    """Copies a file, with these of its messages changed as a new release might change them."""
    contents = original.read_bytes()
    for text in strings:
        assert text in contents
        contents = contents.replace(text, text.swapcase())
    copy.write_bytes(contents)
    copy.chmod(0o755)
    return copy


@pytest.mark.parametrize("family, library", [("glibc", "libc.so.6"), ("jemalloc", JEMALLOC),
                                             ("mimalloc", MIMALLOC), ("tcmalloc", TCMALLOC)])
def test_no_single_string_decides(tmp_path, family, library):
    def is_recognised(changed):
        copy = reword(next(pathlib.Path("/usr/lib").glob(f"*/{library}")), tmp_path / library,
                      changed)
        process = run_to_its_end(tmp_path, "/bin/true", copy)
        return family in [found["name"] for found in process["allocators"]]

    strings = fingerprints(family)
    assert is_recognised(strings[:3]) and is_recognised(strings[2:])
    assert not is_recognised(strings[1:])


def build_python(folder, export="_PyEval_EvalFrameDefault"):
    """Debian 12's Python has no mimalloc, so this program has the strings and exports of one."""
    strings = ", ".join(f'"{text.decode()}"' for text in fingerprints("mimalloc"))
    run("cc", "-xc", "-", "-include", "stdio.h", "-rdynamic", "-o", folder / "python", input=f"""
        const char *texts[] = {{{strings}}}; void {export}(void) {{}}
        int main(void) {{ puts("ready"); fflush(stdout); getchar(); }}""")
    return folder / "python"


@needs_root
@pytest.mark.parametrize("choice, route", [("default", "by probes"), ("mimalloc", "--inject'")])
def test_a_running_cpython_is_probed_unless_it_chose_mimalloc(spawn, tmp_path, choice, route):
    python = spawn(build_python(tmp_path), env=preloading(PYTHONMALLOC=choice))
    python.stdout.readline()
    assert route in verdicts(accountd("doctor", "--pid", python.pid))["route"][1]
    watching = Watch(spawn, tmp_path, python.pid)
    if choice == "mimalloc":
        watching.warned("no symbols that can be probed")
    else:
        assert "mimalloc" not in warnings(watching.until(lambda now: now["source"] == "probes"))


@pytest.mark.parametrize("export, choice, status", [
    ("_PyEval_EvalFrameDefault", "malloc", 0),
    ("_PyEval_EvalFrameDefault", "mimalloc_debug", 3),
    ("_PyEval_EvalFrameDefault(void) {} void _Py_DecRefShared", "malloc", 3),
    ("not_python", "malloc", 3),
])
def test_the_mimalloc_in_cpython_counts_only_if_it_is_chosen(tmp_path, export, choice, status):
    done = accountd("gate", "--max-live", "1M", "--", build_python(tmp_path, export), status=status,
                    env=preloading(PYTHONMALLOC=choice))
    assert ("mimalloc" in done.stderr) == bool(status)


def gate_once_the_heap_is_read(spawn, tmp_path, name, **options):
    lines = tmp_path / "lines"
    gate = spawn(ACCOUNTD, "gate", "--max-live", "1G", "--jsonl", lines, "--", name,
                 stderr=subprocess.STDOUT, **options)
    gate.stdin.write("keep 100 100000\n")
    gate.stdin.flush()
    wait_for(lambda: lines.exists() and '"name":"jemalloc"' in lines.read_text(), "a heap walk")
    said = " ".join(gate.communicate()[0].split())
    return gate.returncode, said


def test_an_allocator_that_only_the_heap_reader_finds_is_no_pass(spawn, tmp_path):
    unknown = reword(program("probes/puppet_je"), tmp_path / "tool", fingerprints("jemalloc"))
    status, said = gate_once_the_heap_is_read(spawn, tmp_path, unknown)
    assert status == 3
    assert f"unrecognised jemalloc in {unknown}" in said and "libaccountd.a" in said


def test_such_an_allocator_is_covered_if_the_shim_forwards_to_it(spawn, tmp_path):
    unknown = reword(next(pathlib.Path("/usr/lib").glob(f"*/{JEMALLOC}")), tmp_path / JEMALLOC,
                     fingerprints("jemalloc"))
    status, said = gate_once_the_heap_is_read(spawn, tmp_path, program("probes/puppet"),
                                              env=preloading(unknown))
    assert status == 0, said


def test_a_jemalloc_that_a_plugin_calls_by_name_is_not_idle(spawn, watch):
    puppet = Puppet(spawn, env=preloading(SHIM, GLIBC_TUNABLES=ROOM_FOR_TLS))
    puppet.tell(f"load {program('probes/mallocx_plugin.so')}")
    process = watch(puppet.pid, "--audit", "off").warned("not covered")
    assert allocators(process)["jemalloc"] == DOUBTED


@pytest.mark.parametrize("plugin", ["plugin.so", "mallocx_plugin.so"])
def test_the_gate_cannot_pass_an_allocator_loaded_just_before_the_end(plugin):
    done = accountd("gate", "--interval", "10s", "--max-live", "1G", "--",
                    program("probes/puppet"), input=f"load {program('probes/' + plugin)}\n",
                    env=preloading(GLIBC_TUNABLES=ROOM_FOR_TLS), status=3)
    assert re.search(r"jemalloc.* is not covered", " ".join(done.stderr.split()))


def test_a_process_that_has_not_allocated_is_not_said_to_lack_an_allocator(spawn, watch):
    idler = spawn(program("probes/napper"), "never")
    idler.stdout.readline()
    watch(idler.pid).warned("as is normal before the first allocation")
