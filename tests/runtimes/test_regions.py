"""Each runtime's regions and each heap's contents, against the program's own figures."""

import json

import pytest

from harness import needs_root, preloading, program
from runtimes import oracles
from runtimes.oracles import SAMPLES, assert_close, java_argv, read, regions, start, types

pytestmark = needs_root


@pytest.mark.parametrize("collector", oracles.COLLECTORS)
def test_jvm(spawn, collector):
    oracles.check_jvm(spawn, collector)


def test_cpython(spawn, tmp_path):
    oracles.check_cpython(spawn, tmp_path)


def test_go(spawn, tmp_path):
    oracles.check_go(spawn, oracles.build_go(tmp_path))


def test_node(spawn):
    oracles.check_node(spawn)


@pytest.mark.parametrize("option, reason", [("-XX:+PerfDisableSharedMem", None),
                                            ("-XX:-UsePerfData", "-XX:-UsePerfData")])
def test_a_jvm_without_a_file_of_counters(spawn, option, reason):
    entry = read(start(spawn, *java_argv("hold", options=[option, "-Xmx400m"]))[0].pid)
    heap = regions(entry)["java-heap"]
    assert heap["bytes"] > 80e6
    if reason:
        assert heap["used_bytes"] is None and reason in entry["runtime"]["reason"]
    else:
        assert heap["used_bytes"] > 75e6 and entry["runtime"]["reason"] is None


def test_an_unknown_version_gives_the_plain_row_and_the_reason(spawn, tmp_path):
    binary = oracles.build_go(tmp_path)
    binary.write_bytes(binary.read_bytes().replace(b"go1.", b"go7."))
    entry = read(start(spawn, binary)[0].pid)
    assert entry["runtime"]["version"].startswith("7.")
    assert "only Go 1.17" in entry["runtime"]["reason"]
    assert "go-heap" not in regions(entry)
    # Mappings of one size have a row of their own, and Go's heap may be cut into such.
    assert sum(region["bytes"] for name, region in regions(entry).items()
               if name.startswith("anonymous")) > 80e6


def test_python_objects_among_mallocs_blocks(spawn):
    child, _ = start(spawn, "/usr/bin/python3", SAMPLES / "subject.py", "hold",
                     env=preloading(PYTHONMALLOC="malloc"))
    entry = read(child.pid)
    assert "PYTHONMALLOC" in entry["runtime"]["reason"] and "python-heap" not in regions(entry)
    assert types(entry)["Session"]["heap"] == "malloc"
    assert_close("sessions", types(entry)["Session"]["blocks"], 200000, 0.1)


def test_cxx_objects_by_type_and_other_blocks_by_size(spawn, allocator):
    entry = read(start(spawn, program("runtimes/orders"), env=preloading(allocator))[0].pid)
    found = types(entry)
    assert entry["runtime"] is None
    for name, count in {"shop::Order": 200000, "shop::Refund": 100000, "shop::Customer": 40000,
                        "shop::Index<long>": 200000, "shop::Index<long>[]": 1,
                        "shop::Index<std::map<std::string, int> >": 4000}.items():
        assert_close(name, found[name]["blocks"], count, 0.1)
    plain, = (content for content in entry["contents"] if 3000 <= content["block_bytes"] <= 3072)
    assert plain["type"] is None and plain["growth_bytes"] in (None, 0)
    assert_close("plain blocks", plain["blocks"], 4000, 0.01)
    assert_close("sum", sum(content["bytes"] for content in entry["contents"]),
                 entry["allocator_bytes"], 0.01)
    assert "secret" not in json.dumps(entry)
