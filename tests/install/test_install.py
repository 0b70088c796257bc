"""`make install`, `make deb` and what they place, used away from the checkout."""

import json
import os
import re
import shutil

import pytest

from harness import (ACCOUNTD, AS_NOBODY, BUILD, JEMALLOC, MIB, ROOT, accountd, needs_root,
                     processes, run)

COMPLETION = ROOT / "user/packaging/completion.bash"
PROGRAM = ROOT / "tests/install/samples/client.c"
# The flags of the make that runs the tests are not for the ones that the tests run.
ENV = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}


def make(*argv, status=0):
    """Never rebuilds the product, which other tests are using."""
    return run("make", "-C", ROOT, f"BUILD={BUILD}", "--assume-old=all", *argv, status=status,
               env=ENV)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    make("install", f"PREFIX={folder}")
    return folder


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    make("deb", f"DEB_DIR={folder}")
    return next(folder.glob("accountd_*.deb"))


def build_client(prefix, folder, module="accountd"):
    flags = run("pkg-config", "--cflags", "--libs", module,
                env={**ENV, "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}).stdout.split()
    run("cc", "-g", PROGRAM, *flags, "-o", folder / "client")
    return folder / "client"


def assert_does_the_main_job(usr, client, folder):
    """With the checkout and its build hidden, where the test has the right to hide them."""
    script = 'mount -t tmpfs none "$1"; mount -t tmpfs none "$2"; shift 2; exec "$@"'
    hide = ["unshare", "--mount", "sh", "-ec", script, "-", BUILD, ROOT]
    run(*(hide if os.geteuid() == 0 else []), usr / "bin/accountd", "run", "--summary", "summary",
        "--html", "page.html", "--", client, cwd=folder, env={"PATH": os.environ["PATH"]})
    entry, = json.loads((folder / "summary").read_text())["processes"]
    assert entry["source"] == "shim" and 8 * MIB <= entry["balance_bytes"] < 8 * MIB + 8192
    assert [(pool["name"], pool["reserved_bytes"]) for pool in entry["pools"]] == [("cache", MIB)]
    assert entry["sites"][0]["frames"][0]["function"] == "main"
    assert "client.c" in (folder / "page.html").read_text()


def test_an_installed_tree_works(prefix, tmp_path):
    assert_does_the_main_job(prefix, build_client(prefix, tmp_path), tmp_path)


def test_the_unpacked_package_works(prefix, package, tmp_path):
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert_does_the_main_job(tmp_path / "root/usr", build_client(prefix, tmp_path), tmp_path)


@pytest.fixture(scope="module")
def portable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    make("portable", f"PORTABLE_DIR={folder}")
    archive, = folder.glob(f"accountd-*-{os.uname().machine}.tar.gz")
    run("tar", "-xf", archive, cwd=folder)
    return folder / archive.name.removesuffix(".tar.gz")


def test_the_portable_archive_works_and_has_all_that_is_installed(prefix, portable, tmp_path):
    assert_does_the_main_job(portable, build_client(prefix, tmp_path), tmp_path)
    assert files_under(prefix) <= files_under(portable)


def test_the_portable_archive_has_the_licence_of_each_library(portable):
    rows = [line.split("\t") for line in (portable / "licences/INDEX").read_text().splitlines()[4:]]
    carried = files_under(portable / "lib/accountd/runtime") - {"collector", "ld.so"}
    assert carried | {"libiberty.a", "dygraph.min.js"} <= {file for file, _, _ in rows}
    assert all((portable / "licences" / licence).stat().st_size for _, licence, _ in rows)
    assert (portable / "licences/common/LGPL-2.1").exists()


def test_the_portable_collector_passes_on_the_environment_untouched(portable):
    env = {"odd-name": "1", "LD_PRELOAD": JEMALLOC, "LD_LIBRARY_PATH": "/nowhere"}
    seen = [run(collector, "run", "--quiet", "--", "/usr/bin/env", env=env).stdout
            for collector in (ACCOUNTD, portable / "accountd")]
    plain, packed = (re.sub(r"ACCOUNTD_RUN=.*|/\S*/libaccountd", "", text) for text in seen)
    assert packed == plain and f":{JEMALLOC}\n" in packed


def test_the_portable_collector_can_mark_inside_a_gate(portable):
    script = f"for i in 1 2 3; do {portable}/accountd mark $$; done"
    run(portable / "accountd", "gate", "--max-live", "10M", "--", "sh", "-ec", script)


def test_the_portable_launcher_is_no_second_allocator(portable, tmp_path):
    run(portable / "accountd", "run", "--quiet", "--summary", tmp_path / "s", "--",
        portable / "accountd", "run", "--quiet", "--audit", "off", "--", "sleep", 1)
    assert "/bin/accountd" not in str(processes(tmp_path / "s")[0]["allocators"])


def test_a_multiarch_libdir_works(prefix, tmp_path):
    multiarch = run("cc", "-print-multiarch").stdout.strip()
    make("install", f"DESTDIR={tmp_path}/a", "PREFIX=/usr", f"LIBDIR=/usr/lib/{multiarch}")
    assert_does_the_main_job(tmp_path / "a/usr", build_client(prefix, tmp_path), tmp_path)


def test_pkg_config_links_the_shim_in(prefix, tmp_path):
    assert run(build_client(prefix, tmp_path)).stdout == "no shim\n"
    linked = build_client(prefix, tmp_path, "accountd-linked")
    assert run(linked).stdout == "shim\n"
    assert "accountd" not in run("ldd", linked).stdout


def test_installed_files_name_the_prefix(prefix):
    unit = (prefix / "lib/systemd/system/accountd.service").read_text()
    assert f"ExecStart={prefix}/bin/accountd " in unit
    drop_in = (prefix / "share/accountd/fleet/accountd-shim.conf").read_text()
    assert f"LD_PRELOAD={prefix}/lib/libaccountd.so\n" in drop_in
    assert "\nEnvironment=ACCOUNTD_MODE=light\n" in drop_in
    assert {"lib/accountd/wrap/je_.o", "lib/accountd/wrap/_rjem_.flags",
            "share/accountd/rust/src/lib.rs", "share/accountd/fleet/alerts.yml",
            "share/bash-completion/completions/accountd"} <= files_under(prefix)


def test_uninstall_removes_what_install_placed_and_no_more(tmp_path):
    stage = tmp_path / "a stage"
    (stage / "opt/a/share/accountd").mkdir(parents=True)
    (stage / "opt/a/share/accountd/mine").touch()
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/a")
    assert run("grep", "-rlF", stage, stage, status=1).stdout == ""
    assert all(name.startswith("opt/a/") for name in files_under(stage))
    make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/a")
    assert files_under(stage) == {"opt/a/share/accountd/mine"}
    assert not (stage / "opt/a/lib/accountd").exists()


def test_installing_again_removes_pages_that_are_gone(prefix):
    before = files_under(prefix)
    for page in "old.md", "reference/old.md":
        (prefix / "share/doc/accountd" / page).touch()
    make("install", f"PREFIX={prefix}")
    assert files_under(prefix) == before


@pytest.mark.parametrize("setting, complaint", [
    ("BPFTOOL=false", "found no bpftool that runs"),
    ("CLANG=false", "need clang 12"),
    ("DYGRAPHS=/nowhere", "dygraphs was not found"),
    ("PKG_CONFIG_PATH={folder}", "libbpf is version 0.5.0, and accountd needs 1.0"),
])
def test_an_unfit_builder_is_told_so_first(tmp_path, setting, complaint):
    (tmp_path / "libbpf.pc").write_text("Name: libbpf\nDescription: old\nVersion: 0.5.0\n")
    done = make(f"BUILD={tmp_path}/build", setting.format(folder=tmp_path),
                tmp_path / "build/accountd", status=2)
    assert complaint in done.stderr and "CC" not in done.stdout


def test_a_bpftool_that_is_a_failing_wrapper_is_passed_over(tmp_path):
    (tmp_path / "bpftool").write_text("#!/bin/sh\necho 'not found for this kernel' >&2; exit 2\n")
    (tmp_path / "bpftool").chmod(0o755)
    run("make", "-C", ROOT, f"BUILD={tmp_path}", tmp_path / "generated/oom.skel.h",
        env={**ENV, "PATH": f"{tmp_path}:{ENV['PATH']}"})
    assert "oom_bpf__open" in (tmp_path / "generated/oom.skel.h").read_text()


def test_installing_again_does_not_write_into_a_mapped_shim(prefix):
    with open(prefix / "lib/libaccountd.so", "rb") as old:
        make("install", f"PREFIX={prefix}")
        assert os.fstat(old.fileno()).st_nlink == 0


@pytest.mark.parametrize("setting, cause", [
    ("PREFIX=local", "must be absolute"),
    ("PREFIX=/opt/my tools", "cannot have a space"),
    ("LIBDIR=/opt/elsewhere", "would not find the shim"),
])
def test_a_layout_that_could_not_work_is_refused(tmp_path, setting, cause):
    assert cause in make("install", f"DESTDIR={tmp_path}/", setting, status=2).stderr
    assert files_under(tmp_path) == set()


def test_the_package_depends_on_each_library_that_it_loads(package):
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    named = {clause.split()[0] for clause in depends.split(",")}
    libraries = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", ACCOUNTD).stdout)
    owners = run("dpkg-query", "--search", *(f"*/{name}" for name in libraries)).stdout
    assert {path.split("/")[-1] for owner, path in re.findall(r"^([^:]+).*: (.*)", owners, re.M)
            if owner in named} == set(libraries)
    assert not any(name.endswith("-dev") for name in named)
    listing = run("dpkg-deb", "--contents", package).stdout.splitlines()
    assert {line.split()[1] for line in listing} == {"root/root"}


def commands():
    return re.findall(r"^  (\S+) ", accountd("--help").stdout.split("\n\n")[2], re.M)


def options_of(command):
    text = accountd(command, "--help").stdout.split("\nExamples:")[0]
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M))


def manual(page):
    assert run("mandoc", "-Tlint", "-Wwarning", page).stdout == ""
    return re.sub(".\b", "", run("mandoc", "-Tascii", "-Owidth=1000", page).stdout)


def test_the_manual_has_every_option_and_no_other(prefix):
    text = manual(prefix / "share/man/man1/accountd.1")
    known = {"--version"}
    assert len(commands()) >= 10
    for command in commands():
        section = re.search(rf"^   accountd {command}\b.*?Examples:", text, re.M | re.S).group()
        assert set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", section, re.M)) >= options_of(command)
        known |= options_of(command)
    prose = re.sub(r"\nCOMMANDS\n.*\nVALUES\n", "", text, flags=re.S)
    assert set(re.findall(r"--\w[\w-]*", prose)) <= known
    assert "\nOVERHEAD\n" in text and "\nEXIT STATUS\n" in text and "@" not in prose


def test_the_manual_has_every_call_of_the_header(prefix):
    header = (prefix / "include/accountd.h").read_text()
    calls = set(re.findall(r"^ACCOUNTD_CALL .*?(\w+)\(", header, re.M))
    text = manual(prefix / "share/man/man3/accountd.3")
    assert set(re.findall(r"(accountd_\w+)\(", text)) == calls


def complete(line, folder):
    """What bash would offer at the end of the line."""
    words = re.findall(r"=|[^ =]+", line) + ([""] if line.endswith(" ") else [])
    script = f"""
        . /usr/share/bash-completion/bash_completion; . "{COMPLETION}"
        COMP_LINE=$1 COMP_POINT=${{#1}} COMP_WORDS=("${{@:2}}") COMP_CWORD=$(($# - 2))
        _accountd accountd; printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    return set(run("bash", "-c", script, "-", line, *words, cwd=folder,
                   env={**ENV, "PATH": f"{BUILD}:{ENV['PATH']}"}).stdout.split())


def test_completion_offers_every_command_and_option(tmp_path):
    assert complete("accountd ", tmp_path) == {*commands(), "--help", "--version"}
    for command in commands():
        start = f"accountd {command} 1" if command.startswith("--") else f"accountd {command}"
        assert complete(f"{start} --", tmp_path) == options_of(command)


@pytest.mark.parametrize("command, option", [
    ("run", "--audit"), ("export", "--format"), ("export", "--at"), ("gate", "--fail-on"),
    ("top", "--group"), ("export", "--list"),
])
def test_completion_offers_the_choices_that_help_names(tmp_path, command, option):
    text = re.search(rf"{option} [A-Z]+(.*?)\n  -", accountd(command, "--help").stdout, re.S)[1]
    offered = complete(f"accountd {command} {option} ", tmp_path)
    assert len(offered) >= 2 and offered <= set(re.findall(r"[\w-]+", text))


@pytest.mark.parametrize("line, offered", [
    ("accountd report rec", "recording.db"),
    ("accountd run --summary rec", "recording.db"),
    ("accountd run --summary=rec", "recording.db"),
    ("accountd export recording.db --format pp", "pprof"),
    ("accountd --pid ", "1"),
    ("accountd gate --max-live 1M -- redis-ser", "redis-server"),
    ("accountd run --interval=1s redis-ser", "redis-server"),
    ("accountd run --interval=1s --quiet accountd --ver", "--version"),
])
def test_completion_of_values(tmp_path, line, offered):
    (tmp_path / "recording.db").touch()
    assert offered in complete(line, tmp_path)


@needs_root
def test_building_needs_neither_root_nor_the_kernels_btf(public_dir):
    clone = public_dir / "clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".git", "build"))
    run("chown", "-R", "65534:65534", clone)

    # Unoptimised, which takes a third of the time.
    script = 'mount -t tmpfs none /sys/kernel; test ! -e /sys/kernel/btf; exec "$@"'
    run("unshare", "--mount", "sh", "-ec", script, "-", *AS_NOBODY, "make", "-j2", "CFLAGS=-O0",
        "deb", "install", f"PREFIX={clone}/prefix", cwd=clone, env={"PATH": "/usr/bin:/bin"},
        timeout=600)
    assert list((clone / "build/generated").glob("*.skel.h"))
    assert list((clone / "build").glob("accountd_*.deb"))
    assert_does_the_main_job(clone / "prefix", build_client(clone / "prefix", clone), clone)


def test_the_shim_cross_compiles_for_arm64_and_runs_under_qemu(tmp_path):
    shim, compiler = tmp_path / "libaccountd.so", "aarch64-linux-gnu-gcc"
    make("-j2", f"BUILD={tmp_path}", f"CC={compiler}", "WERROR=1", shim)
    assert "AArch64" in run("readelf", "--file-header", shim).stdout

    run(compiler, f"-I{ROOT}/shim", PROGRAM, "-o", tmp_path / "client")
    done = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={shim}",
               tmp_path / "client", "balance")
    assert abs(int(done.stdout) - 8 * MIB) < 65536
