"""Discovery and the probes on releases of jemalloc that Debian 12 does not have."""

import pytest

from census.mapping import Mapper
from harness import accountd, needs_root, preloading, processes, program, run
from probes.rig import UNLIMITED, Puppet, Watch, allocators, figures


@pytest.fixture(scope="module", params=["5.2.1", "5.3.1"])
def library(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("jemalloc") / "env"
    run("micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge",
        f"libjemalloc={request.param}", timeout=600)
    return prefix / "lib/libjemalloc.so.2"


def test_it_is_recognised_behind_the_shim(library, tmp_path):
    accountd("run", "--summary", tmp_path / "s", "--", program("probes/puppet"), input="",
             env=preloading(library))
    assert allocators(processes(tmp_path / "s")[0]) == {"jemalloc": ("serving", True),
                                                        "glibc": ("idle", False)}


def test_the_gate_cannot_pass_a_plugin_that_brings_it(library):
    done = accountd("gate", "--max-live", "1G", "--", program("probes/puppet"), status=3,
                    input=f"load {program('probes/mallocx_plugin.so')}\n",
                    env=preloading(LD_LIBRARY_PATH=str(library.parent),
                                   GLIBC_TUNABLES="glibc.rtld.optional_static_tls=16384"))
    assert f"jemalloc in {library}" in " ".join((done.stdout + done.stderr).split())


@needs_root
def test_the_tracer_is_exact(library, spawn, tmp_path):
    puppet = Puppet(spawn, env=preloading(library))
    watching = Watch(spawn, tmp_path, puppet.pid, *UNLIMITED).attached()
    # These builds export no aligned_alloc, so "random" would mix their blocks with glibc's.
    expected = puppet.tell("keep 300 1000", "cycle 500", "xcycle 500", "drop", "keep 7 100000")
    assert figures(watching.stop()) == expected


@needs_root
def test_thread_caches_are_what_turning_them_off_returns(library, spawn, tmp_path):
    cached, plain = (Mapper(spawn, tmp_path, False, library, "caches=8,32768 allocated",
                            {"MALLOC_CONF": f"tcache:{setting}"}) for setting in ("true", "false"))
    assert cached.ledger()["thread_cache_bytes"] == pytest.approx(cached.answer - plain.answer,
                                                                  rel=0.03)
