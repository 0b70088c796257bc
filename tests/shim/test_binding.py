"""With the shim, every name binds as it does without. The run with no shim is the oracle."""

import platform
import re
import shutil
import signal

import pytest

from harness import JEMALLOC, KIB, SHIM, accountd, preloading, processes, program, run

LIBC_EXPORTS = """aligned_alloc calloc dlclose execl execle execlp execv execve execveat execvp
    execvpe fexecve free madvise malloc malloc_trim memalign mmap mmap64 mremap munmap popen
    posix_memalign posix_spawn posix_spawnp prctl pthread_create pvalloc realloc reallocarray
    syscall system valloc""".split()
HIDDEN_EXPORTS = ["__asan_default_options", "__gmon_start__"]
HOOKED = "mallocx sdallocx free_sized free_aligned_sized _Znwm _ZdlPvm".split()
OTHER_ALLOCATORS = ["libmimalloc.so", "libtcmalloc_minimal.so.4"]
BINDING, HOST, OPERATORS = (program(f"shim/{name}") for name in ("binding", "host", "operators"))


def library(name):
    return program(f"shim/lib{name}.so")


def same_as_bare(*argv, over=None, status=0, **variables):
    bare = run(*argv, env=preloading(over, **variables), status=status)
    done = run(*argv, env=preloading(SHIM, over, **variables), status=bare.returncode)
    assert (sorted(done.stdout.splitlines()), done.stderr) == (
        sorted(bare.stdout.splitlines()), bare.stderr)
    return done


def test_the_list_of_exports():
    listed = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", SHIM).stdout
    listed = re.sub(r"(@@)?GLIBC_2\.15", "", listed).split()
    assert sorted(listed) == sorted([*LIBC_EXPORTS, "accountd_api_v1", "accountd_light_api_v1",
                                     "accountd_exact_balance_v1", "accountd_skip_stacks_v1",
                                     "ACCOUNTD_HIDDEN",
                                     *(f"{name}@ACCOUNTD_HIDDEN" for name in HIDDEN_EXPORTS)])


def test_an_allocators_own_strdup_is_counted(tmp_path):
    """Debian 12's mimalloc has none, so this library stands in for a newer one."""
    run("cc", "-xc", "-", "-fno-builtin", "-shared", "-fPIC", "-o", tmp_path / "lib.so", input="""
        void *__libc_malloc(long), __libc_free(void *), *strcpy(char *, char *);
        void *malloc(long bytes) { return __libc_malloc(bytes); }
        void free(void *block) { __libc_free(block); }
        char *mi_strdup(char *text) { return text ? strcpy(__libc_malloc(99), text) : 0; }
        char *strdup(char *text) { return mi_strdup(text); }
        char *strndup(char *text, long most) { return mi_strdup(text); }""")
    run("cc", "-xc", "-", "-fno-builtin", "-o", tmp_path / "copier", input="""
        char *strdup(char *), *strndup(char *, long);
        int main(void) { return !strdup("123456") || !strndup("123456", 2) || strdup(0); }""")
    accountd("run", "--audit", "off", "--summary", tmp_path / "s", "--", "env",
             f"LD_PRELOAD={SHIM}:{tmp_path}/lib.so", tmp_path / "copier")
    assert processes(tmp_path / "s")[-1]["balance_bytes"] == 7 + 3


def test_the_code_stays_within_96_kib():
    assert int(run("size", SHIM).stdout.splitlines()[1].split()[0]) <= 96 * KIB


def test_no_import_is_newer_than_glibc_2_28():
    listed = run("readelf", "-V", SHIM, SHIM.with_name("libaccountd-python.so")).stdout
    versions = set(re.findall(r"Name: (\S+) +Flags", listed))
    assert versions
    for version in versions:
        assert re.fullmatch(r"GLIBC_2\.[0-9.]+", version) and int(version.split(".")[1]) <= 28


@pytest.mark.parametrize("over", [None, JEMALLOC, *OTHER_ALLOCATORS])
def test_a_name_is_present_only_if_it_would_have_been(over):
    same_as_bare(BINDING, "names", *LIBC_EXPORTS, *HIDDEN_EXPORTS, *HOOKED, over=over)


def test_another_wrapper_sees_the_same_calls():
    done = same_as_bare(BINDING, "siblings", over=library("partial"))
    assert done.stdout == "mmap 1\nmmap64\nmmap64 0\nexeclp\nby execl\n"


def test_an_old_program_keeps_the_old_posix_spawn(tmp_path):
    """Where libc has no such version, both runs fail alike."""
    old = '__asm__(".symver posix_spawn, posix_spawn@GLIBC_2.2.5");'
    source = ("#include <spawn.h>\n#include <sys/wait.h>\n"
              f"#ifdef __x86_64__\n{old}\n#endif\n"
              "int main(int argc, char **argv) {"
              " posix_spawn(&argc, argv[1], 0, 0, argv + 1, argv + 2); wait(0); }")
    run("cc", "-xc", "-", "-o", tmp_path / "a", input=source)
    (tmp_path / "script").write_text("echo ran\n")
    (tmp_path / "script").chmod(0o755)
    done = same_as_bare(tmp_path / "a", tmp_path / "script")
    assert done.stdout == ("ran\n" if platform.machine() == "x86_64" else "")


def test_an_allocator_that_is_loaded_later_keeps_its_names():
    same_as_bare(BINDING, "late", library("late"))


def test_the_real_jemalloc_may_be_loaded_later():
    script = (f"import ctypes; je = ctypes.CDLL('{JEMALLOC}', ctypes.RTLD_GLOBAL)\n"
              "mallocx = ctypes.CDLL(None).mallocx; mallocx.restype = ctypes.c_void_p\n"
              "print(je.sallocx(ctypes.c_void_p(mallocx(100, 0)), 0))")
    done = same_as_bare("/usr/bin/python3", "-c", script,
                        GLIBC_TUNABLES="glibc.rtld.optional_static_tls=16384")
    assert done.stdout == "112\n"


def test_a_plug_in_keeps_its_own_operator_new():
    same_as_bare(HOST, library("plugin_replacing"), "own-new")


@pytest.mark.parametrize("plugin", ["plugin", "plugin_static"])
def test_a_plug_in_catches_bad_alloc(allocator, plugin):
    same_as_bare(HOST, library(plugin), "throwing", over=allocator)


@pytest.mark.parametrize("plugin", ["plugin", "plugin_static"])
def test_a_plug_in_is_counted_exactly_from_its_constructors_on(allocator, plugin):
    run(BINDING, "reload", library(plugin), env=preloading(SHIM, allocator, EXACT_AT_LOAD="1"))


def test_a_library_is_counted_exactly_before_the_shims_constructor(allocator):
    run(BINDING, "names", env=preloading(SHIM, allocator, library("plugin"), EXACT_AT_LOAD="1"))


def test_two_runtimes_each_keep_their_own_operators(tmp_path):
    copy = shutil.copy(library("plugin_static"), tmp_path)
    script = ("import ctypes, sys; plugins = [ctypes.CDLL(path) for path in sys.argv[1:]]\n"
              "for plugin in plugins: plugin.run_operators(b'throwing'); "
              "plugin.run_operators(b'exact')")
    done = run("/usr/bin/python3", "-c", script, library("plugin_static"), library("plugin"), copy,
               env=preloading(SHIM))
    assert done.stdout == "ok\n" * 6


@pytest.mark.parametrize("binding", ["RTLD_LAZY", "RTLD_NOW"])
def test_a_plug_in_that_is_bound_deeply_is_counted_exactly(tmp_path, binding):
    source = ("#include <dlfcn.h>\n#include <stdlib.h>\n"
              "int main(int argc, char **argv) {"
              f' void *(*keep)() = dlsym(dlopen(argv[1], {binding} | RTLD_DEEPBIND), "keep");'
              " for (argc = atoi(argv[2]); argc--;) keep(); }")
    run("cc", "-xc", "-", "-o", tmp_path / "host", input=source)
    balances = []
    for calls in 0, 100:
        accountd("run", "--summary", tmp_path / "s", tmp_path / "host", library("deep"), calls)
        balances.append(processes(tmp_path / "s")[0]["balance_bytes"])
    assert balances[1] - balances[0] == 100 * 1000


def test_dlopen_still_searches_the_callers_run_path():
    same_as_bare(BINDING, "late", "liblate.so")


def test_jemalloc_decides_what_a_failed_new_does():
    done = same_as_bare(OPERATORS, "exhaustion", over=JEMALLOC, status=-signal.SIGABRT,
                        MALLOC_CONF="experimental_infallible_new:true")
    assert "experimental_infallible_new is true" in done.stderr


@pytest.mark.parametrize("over", [None, JEMALLOC, "libtcmalloc_minimal.so.4"])
def test_a_new_that_throws_is_one_failed_allocation(over):
    run(OPERATORS, "failure", env=preloading(SHIM, over))


@pytest.mark.parametrize("over", [None, JEMALLOC])
def test_a_stack_through_new_has_no_frame_of_the_shim(over):
    run(OPERATORS, "stacks", env=preloading(SHIM, over, ACCOUNTD_SAMPLE="1"))


@pytest.mark.parametrize("plugin", ["plugin", "plugin_static"])
def test_redirects_leave_every_protection_as_it_was(allocator, plugin):
    same_as_bare(BINDING, "protections", over=f"{allocator or ''} {library(plugin)}")


def test_a_hook_that_cannot_be_applied_is_reported(tmp_path):
    """The symbol of an indirect function names its resolver, and cannot be redirected."""
    source = ("static void *pick(void) { return pick; }\n"
              "void *mallocx(void) __attribute__((ifunc(\"pick\")));")
    run("cc", "-xc", "-", "-shared", "-fPIC", "-o", tmp_path / "lib.so", input=source)
    accountd("run", "--summary", tmp_path / "summary", "--", "true",
             env=preloading(tmp_path / "lib.so"))
    assert "could not hook" in str(processes(tmp_path / "summary")[0]["warnings"])
