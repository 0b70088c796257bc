"""Linked mode, from C and from Rust, against the books that each program keeps itself."""

import json
import os
import shutil
import subprocess

import pytest

from harness import (ACCOUNTD, BUILD, KIB, ROOT, SHIM, accountd, needs_root, preloading, processes,
                     program, run)


class Scene:
    """Plays a program from its first pause to its second, and reads it at both."""

    def __init__(self, spawn, directory, name, *arguments, preload):
        self.summary = directory / "summary.json"
        self.child = spawn(program(f"linked/{name}"), *arguments, env=preloading(*preload))
        assert self.child.stdout.readline() == "before\n"
        self.before = self.read()
        print(file=self.child.stdin, flush=True)
        self.model = json.loads(self.child.stdout.readline())
        self.after = self.read()
        self.child.stdin.close()
        assert self.child.wait() == 0

    def read(self):
        accountd("--pid", self.child.pid, "--duration", "1ms", "--audit", "off",
                 "--summary", self.summary)
        process, = processes(self.summary)
        assert process["source"] == "shim"
        assert sum(shares(process).values()) == process["balance_bytes"]
        return process

    def change(self):
        fields = "balance_bytes", "allocs", "frees"
        return [self.after[field] - self.before[field] for field in fields]


def shares(process):
    return {share["name"]: share["balance_bytes"] for share in process["shares"]}


@pytest.fixture
def play(spawn, tmp_path):
    return lambda *words, preload=(): Scene(spawn, tmp_path, *words, preload=preload)


@pytest.mark.parametrize("name, prefix", [
    ("bundled", "je_"), ("bundled-rjem", "_rjem_"), ("bundled-static", "je_")])
def test_c_linked_counts_the_bundled_allocator_alone(play, name, prefix):
    scene = play(name, 1, 20000)
    model = scene.model
    assert scene.change() == [model["bundled_bytes"], model["allocs"], model["frees"]]
    assert shares(scene.after)[f"jemalloc {prefix}"] == model["bundled_bytes"] > 0


@pytest.mark.parametrize("name", ["bundled-plain", "bundled"], ids=["preloaded", "both"])
def test_c_under_the_shim_shows_each_allocator(play, name, allocator):
    scene = play(name, 2, 20000, preload=[SHIM, allocator])
    model = scene.model
    assert scene.change() == [model["bundled_bytes"] + model["libc_bytes"], model["allocs"] + 1,
                              model["frees"]]
    before, after = shares(scene.before), shares(scene.after)
    assert after["jemalloc je_"] == model["bundled_bytes"]
    assert after["malloc"] - before["malloc"] == model["libc_bytes"]


@pytest.mark.parametrize("name", ["bundled-plain", "bundled", "bundled-static"])
def test_run_keeps_the_final_share(name, tmp_path):
    summary = tmp_path / "summary.json"
    done = accountd("run", "--summary", summary, "--", program(f"linked/{name}"), 3, 2000)
    model = json.loads(done.stdout.splitlines()[1])
    process, = processes(summary)
    assert shares(process)["jemalloc je_"] == model["bundled_bytes"]
    assert [each["covered"] for each in process["allocators"] if each["prefix"] == "je_"] == [True]


@needs_root
@pytest.mark.parametrize("preload", [[], [SHIM]], ids=["linked", "both"])
def test_probes_see_the_calls_that_the_wrappers_count(spawn, preload):
    child = spawn(program("linked/bundled"), 5, 10**12, env=preloading(*preload),
                  stdin=subprocess.DEVNULL)
    assert child.stdout.readline() == "before\n"
    collector = spawn(ACCOUNTD, "--pid", child.pid, "--audit", "always", "--duration", "60s",
                      "--quiet", "--jsonl", "-")
    audits = (json.loads(line)["audit"] for line in collector.stdout)
    audit = next(audit for audit in audits if (audit["probe_calls"] or 0) > 2000)
    assert (audit["status"], audit["shim_calls"]) == ("match", audit["probe_calls"])


def test_wrappers_with_no_shim_only_forward():
    done = run(program("linked/bundled-plain"), 4, 2000, env=preloading())
    assert json.loads(done.stdout.splitlines()[1])["allocs"] > 0
    assert done.stderr == ""


def test_any_prefix_is_made_by_name_and_none_is_refused(tmp_path):
    flags = tmp_path / "wrap/je_arrow_.flags"
    run("make", "-C", ROOT, f"BUILD={tmp_path}", flags)
    assert "-Wl,--wrap=je_arrow_sdallocx" in flags.read_text().split()
    refused = run("cc", "-fsyntax-only", "-Ishim", "-DACCOUNTD_WRAP_PREFIX=",
                  "shim/wrap/jemalloc.c", cwd=ROOT, status=1)
    assert "a jemalloc with no prefix cannot be wrapped" in refused.stderr


RUST_WAYS = pytest.mark.parametrize("name, preload", [
    ("adapter", []), ("adapter-plain", [SHIM]), ("adapter", [SHIM])],
    ids=["linked", "preloaded", "both"])


@RUST_WAYS
def test_rust_adapter_agrees_with_its_inner_allocator(play, name, preload):
    scene = play(name, "collections", preload=preload)
    model, after = scene.model, scene.after
    assert model["active"]
    assert shares(after)["jemalloc _rjem_"] == model["bundled_bytes"]
    assert abs(model["balance"] - after["balance_bytes"]) <= 64 * KIB
    if preload:
        assert shares(after)["malloc"] > 0
    else:
        assert [after["allocs"], after["frees"]] == [model["allocs"], model["frees"]]


@RUST_WAYS
def test_rust_block_from_malloc_counts_once(play, name, preload):
    scene = play(name, "system", preload=preload)
    assert scene.change() == [10000, 6, 4]
    assert shares(scene.after).get("system", 0) == (0 if preload else 10000)
    assert scene.after["warnings"] == scene.before["warnings"]


@RUST_WAYS
def test_rust_reservations_go_back_when_dropped(play, name, preload):
    sort, long_name = play(name, "pools", preload=preload).after["pools"]
    expected = {"name": "sort", "reserved_bytes": 1500, "peak_bytes": 9000, "limit_bytes": 4096}
    assert {field: sort[field] for field in expected} == expected
    assert (set(long_name["name"]), long_name["limit_bytes"]) == ({"é"}, None)


@pytest.mark.parametrize("scene", ["collections", "system", "pools"])
def test_rust_with_no_shim_only_forwards(scene):
    done = run(program("linked/adapter-plain"), scene, env=preloading())
    model = json.loads(done.stdout.splitlines()[1])
    assert (model["active"], model["balance"], done.stderr) == (False, 0, "")


def test_cargo_builds_and_runs_the_linked_example(tmp_path):
    crate = shutil.copytree(ROOT / "shim/rust", tmp_path / "crate")
    done = run(os.environ.get("CARGO", "cargo"), "test", "--doc", "--offline", "--features=linked",
               cwd=crate, env=preloading(ACCOUNTD_LIB_DIR=str(BUILD)))
    assert "1 passed" in done.stdout


@pytest.mark.parametrize("argv, source", [
    (["bundled", 6, 500], "bundled.c"), (["bundled-plain", 6, 500], "bundled.c"),
    (["adapter", "collections"], "adapter.rs")], ids=["c-linked", "c-preloaded", "rust"])
def test_a_call_site_is_named_after_the_program(argv, source, tmp_path):
    summary = tmp_path / "summary.json"
    accountd("run", "--sample", "4K", "--summary", summary, "--", program(f"linked/{argv[0]}"),
             *argv[1:])
    process, = processes(summary)
    titles = [site["title"] for site in process["sites"] if site["live_bytes"] > 128 * KIB]
    assert titles and [title for title in titles if f"({source}:" not in title] == []
