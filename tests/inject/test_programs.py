"""Leaks that are planted in real programs, while they run, are named."""

import shutil
import urllib.request

import pytest

from harness import MIB, free_port, needs_root, only_child, program, wait_for
from inject.injecting import Collector, ask, assert_names_leak, start

PLANTED = program("inject/libplanted.so")

pytestmark = needs_root


def leave(collector):
    process = collector.leave()
    print("pauses:", collector.pauses_ms)
    assert "bypass" not in str(process["warnings"])
    return process


def test_redis(spawn, tmp_path, redis):
    server = spawn(*redis.argv, "--enable-module-command", "local")
    redis.wait()
    collector = Collector(spawn, tmp_path, server.pid)
    redis.call("module", "load", shutil.copy(PLANTED, tmp_path))
    assert_names_leak(leave(collector), "planted_leak")
    assert redis.call("ping") == "PONG"


PYTHON = """import ctypes, sys
print("ready", flush=True)
for line in sys.stdin:
    print(ctypes.CDLL(sys.argv[1]).planted_leak(), flush=True)"""
NODE = """process.stdin.on("data", () => {
  process.dlopen({ exports: {} }, process.argv[1]);
  console.log(0);
});
console.log("ready");"""


@pytest.mark.parametrize("argv", [
    ["/usr/bin/python3", "-c", PYTHON], ["node", "-e", NODE],
    ["java", "-Xshare:auto", "-cp", program("inject"), "Planted"]], ids=["python3", "node", "java"])
def test_runtimes(spawn, tmp_path, argv):
    runtime = start(spawn, *argv, PLANTED)
    collector = Collector(spawn, tmp_path, runtime.pid)
    assert ask(runtime) == "0"
    assert_names_leak(leave(collector), "planted_leak")
    assert ask(runtime) == "0"


# The leak is a Perl handler that keeps its strings.
NGINX = """load_module /usr/lib/nginx/modules/ngx_http_perl_module.so;
daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; server {{ listen 127.0.0.1:{port}; location / {{ return 200 ok; }}
  location /leak {{ perl 'sub {{ push @main::kept, "x" x 1000 for 1 .. 32768; return 204 }}'; }}
}} }}"""


def test_an_nginx_worker(spawn, tmp_path, public_dir):
    def get(path):
        try:
            return opener.open(f"http://127.0.0.1:{port}{path}", timeout=30).status
        except OSError:
            return None

    port, opener = free_port(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    (public_dir / "nginx.conf").write_text(NGINX.format(port=port))
    master = spawn("nginx", "-p", public_dir, "-c", "nginx.conf", "-e", "stderr")
    wait_for(lambda: get("/") == 200, "nginx to answer")
    worker = only_child(master.pid)
    collector = Collector(spawn, tmp_path, master.pid, "--tree")
    assert get("/leak") == 204
    leave(collector)
    site = next(each for each in collector.processes if each["pid"] == worker)["sites"][0]
    assert site["live_bytes"] > 28 * MIB
    assert any("ngx_http_perl" in (frame["module"] or "") for frame in site["frames"])
    assert get("/") == 200 and only_child(master.pid) == worker
