"""One libaccountd.so runs on glibc 2.28, whichever release built it. conda-forge has each."""

import time

import pytest

from harness import ROOT, SHIM, accountd, needs_root, preloading, processes, program, run
from inject.injecting import Collector, ask, assert_names_leak, start

SOURCES = ROOT / "tests/shim"
HAZARDS = {
    "calls": "zero failure other-thread",
    "threads": "short-threads more-than-slots destructors dynamic-tls",
    "stacks": "inside-libc odd-frames other-stacks interrupted generated-code released",
}


class Release:
    """Compiles programs for one release of glibc, so that they run on its loader."""

    def __init__(self, folder, version, *packages):
        run("micromamba", "create", "-y", "-p", folder / "env", "-c", "conda-forge",
            f"sysroot_linux-64={version}", *packages, timeout=600)
        self.folder, self.libraries = folder, folder / "env/lib"
        self.root = folder / "env/x86_64-conda-linux-gnu/sysroot"
        self.flags = [f"--sysroot={self.root}", f"-B{self.root}/usr/lib64", f"-L{self.root}/lib64",
                      f"-L{self.root}/usr/lib64"]

    def compile(self, name, source, *flags, runtime=()):
        output = self.folder / name
        run("gcc", *self.flags, "-O1", "-fno-builtin", "-D_GNU_SOURCE", f"-I{ROOT}/shim",
            SOURCES / source, *flags, *runtime, "-o", output,
            f"-Wl,--dynamic-linker={self.root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags",
            f"-Wl,-rpath,$ORIGIN:{self.root}/lib64:{self.libraries}")
        return output

    def build_shim(self):
        shim = self.folder / "build/libaccountd.so"
        run("make", "-C", ROOT, "-j2", f"BUILD={shim.parent}", "WERROR=1",
            f"CC=gcc {' '.join(self.flags)}", shim, env=preloading(MAKEFLAGS=""), timeout=600)
        return shim


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    release = Release(tmp_path_factory.mktemp("old"), "2.28", "libstdcxx", "jemalloc")
    runtime = [release.libraries / "libstdc++.so.6", release.libraries / "libgcc_s.so.1"]
    for name in (*HAZARDS, "model"):
        release.compile(name, f"programs/{name}.c", "-pthread", "-ldl")
    for name in ("binding", "host"):
        release.compile(name, f"programs/{name}.c", "-ldl")
    release.compile("libtls.so", "libraries/tls.c", "-shared", "-fPIC")
    release.compile("operators", "programs/operators.cc", "-ldl", runtime=runtime)
    release.compile("plugin.so", "programs/operators.cc", "-shared", "-fPIC", "-ldl",
                    runtime=runtime)
    return release


@pytest.fixture(scope="module", params=["this release", "2.28", "2.39"])
def shim(request, old, tmp_path_factory):
    if request.param == "this release":
        return SHIM
    if request.param == "2.28":
        return old.build_shim()
    return Release(tmp_path_factory.mktemp("new"), request.param).build_shim()


@pytest.fixture(params=["glibc", "jemalloc"])
def env(request, old, shim):
    jemalloc = old.libraries / "libjemalloc.so.2" if request.param == "jemalloc" else None
    return preloading(shim, jemalloc, ACCOUNTD_SAMPLE="1")


def test_the_hazards_and_the_model(old, env):
    for name, scenarios in HAZARDS.items():
        for scenario in scenarios.split():
            assert run(old.folder / name, scenario, env=env).stdout == "ok\n"
    assert run(old.folder / "model", 1, 3, 20000, env=env).stdout == "ok\n"


@pytest.mark.parametrize("scenario", ["forms", "exhaustion", "failure", "stacks"])
def test_operators_in_a_program_and_in_a_plug_in(old, env, scenario):
    assert run(old.folder / "operators", scenario, env=env).stdout == "ok\n"
    assert run(old.folder / "host", old.folder / "plugin.so", scenario, env=env).stdout == "ok\n"


def test_a_plug_in_between_the_loader_s_code_and_data_has_its_frames(old):
    """This loader leaves 2 MiB between them, and a plug-in lands there one time in 15."""
    for _ in range(100):
        assert run(old.folder / "host", old.folder / "plugin.so", "failure",
                   env=preloading(SHIM, ACCOUNTD_SAMPLE="1")).stdout == "ok\n"


def test_what_this_libc_lacks_stays_absent(old, shim):
    argv = old.folder / "binding", "names", "execveat", "free_sized", "pthread_create", "dlclose"
    bare = run(*argv, env=preloading()).stdout
    assert "execveat 0" in bare
    assert run(*argv, env=preloading(shim)).stdout == bare


def test_the_launcher_measures_a_program_with_neither_libdl_nor_libpthread(old, tmp_path):
    source = tmp_path / "leak.c"
    source.write_text("void *malloc(unsigned long); int main(void) { return !malloc(123456); }")
    accountd("run", "--summary", tmp_path / "summary", "--", old.compile("leak", source))
    assert processes(tmp_path / "summary")[0]["balance_bytes"] == 123456


def test_threads_give_their_slots_back_when_libpthread_is_loaded_late(old, shim):
    plugin = old.compile("threads.so", "programs/threads.c", "-shared", "-fPIC", "-pthread", "-ldl")
    source = old.folder / "late.c"
    source.write_text("#include <dlfcn.h>\nint main(int argc, char **argv) {\n"
                      "int (*run)(int, char **) = dlsym(dlopen(argv[1], RTLD_NOW), \"main\");\n"
                      "return run(argc - 1, argv + 1); }")
    done = run(old.compile("late", source, "-ldl"), plugin, "short-threads", env=preloading(shim))
    assert done.stdout == "ok\n"


@needs_root
@pytest.mark.parametrize("threads", [0, 2])
@pytest.mark.parametrize("name", ["glibc", "jemalloc"])
def test_injection(old, spawn, tmp_path, name, threads):
    library = old.compile("libleaky.so", "../inject/libraries/leaky.c", "-shared", "-fPIC")
    built = old.compile("service", "../inject/programs/service.c", "-pthread", "-ldl")
    jemalloc = old.libraries / "libjemalloc.so.2" if name == "jemalloc" else None
    service = start(spawn, built, threads, env=preloading(jemalloc))
    before = ask(service, "whose")
    for command, function in ("leak", "leak_on_request"), (f"load {library}", "leak_in_library"):
        collector = Collector(spawn, tmp_path, service.pid)
        ask(service, command)
        assert_names_leak(collector.leave(), function)
        assert ask(service, "whose") == before


@needs_root
def test_injection_with_neither_libdl_nor_libpthread(old, spawn, tmp_path):
    source = tmp_path / "plain.c"
    source.write_text('#include <stdio.h>\nint main(void) { puts("ready"); fflush(stdout);\n'
                      'getchar(); leak_in_library(); puts("ok"); fflush(stdout); pause(); }')
    plain = start(spawn, old.compile("plain", source, "-include", "unistd.h", "-include",
                                     ROOT / "tests/inject/libraries/leaky.c"))
    collector = Collector(spawn, tmp_path, plain.pid)
    assert ask(plain) == "ok"
    assert_names_leak(collector.leave(), "leak_in_library")


@needs_root
def test_a_call_of_setuid_rules_injection_out_for_ten_seconds(old, spawn, tmp_path):
    def inject(target, **options):
        return accountd("--pid", target.pid, "--inject", "--duration", "1ms", **options).stderr

    programs = [program("inject/cornered")] + [
        release.compile("cornered", "../inject/programs/cornered.c", "-pthread", "-ldl")
        for release in (old, Release(tmp_path, "2.39"))]
    targets = []
    for built in programs:
        inject(start(spawn, built, "setting-ids"))
        targets.append(start(spawn, built, "set-ids-once"))
        assert "called setuid()" in inject(targets[-1], status=3)
    time.sleep(11)
    for target in targets:
        inject(target)
        assert ask(target) == "ok"
