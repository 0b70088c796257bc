"""Real programs give the same output and status under `accountd run` as without it."""

import concurrent.futures
import hashlib
import http.client
import os
import pathlib
import shutil
import signal
import socket
import sys

import pytest

from harness import ACCOUNTD, accountd, free_port, preloading, processes, program, run, wait_for

SAMPLES = pathlib.Path(__file__).parent / "samples"

# REAL_OPTIONS=--sample=1, for one, unwinds at every allocation of every program.
RUN = ["run", "--quiet", *os.environ.get("REAL_OPTIONS", "").split()]

GIT = """
git init -q -b main . && git config user.name T && git config user.email t@example.org
for n in 1 2 3; do seq $n 3 9000 >file$n; seq $n 5000 >common; git add .; git commit -qm $n; done
git gc -q --aggressive && git fsck && git log --stat && git grep -c 77 && git blame -s common | tail
git diff --quiet HEAD~2
"""

MAKEFILE = """
app: main.o one.o two.o
\tgcc $^ -o $@ && ./app && cksum $@
main.c:
\techo 'int one(int), two(int); int main(void) { return one(1) + two(2) - 4; }' >$@
one.c two.c:
\techo '#include <stdlib.h>\\nint $(basename $@)(int n) { return abs(n) + n % 2; }' >$@
%.o: %.c
\tgcc -O2 -c $< -o $@
"""

NODE = """
const { Worker } = require('worker_threads');
const job = `require('worker_threads').parentPort.postMessage(require('crypto').createHash('md5')
  .update(require('zlib').gzipSync(Buffer.alloc(1e6, 'text'))).digest('hex'))`;
const ask = () => new Promise(done => new Worker(job, { eval: true }).on('message', done));
Promise.all([ask(), ask()]).then(digests => {
  console.log(digests, require('child_process').execSync('echo child').toString());
  process.exitCode = 3;
});
"""

# The command, its status, and names that must be among the processes measured.
PROGRAMS = {
    "git": (["sh", "-ec", GIT], 1, {"git"}),
    "perl": (["perl", SAMPLES / "threads.pl"], 7, {"perl"}),
    "python3": ([sys.executable, "-B", SAMPLES / "workers.py"], 0, {"python3"}),
    "make": (["make", "-s", "-j2", "--eval", MAKEFILE], 0, {"make", "gcc", "cc1", "as", "ld"}),
    "java": (["java", "-XX:-UsePerfData", "-cp", program("real"), "Workers"], 5, {"java"}),
    "node": (["node", "--eval", NODE], 3, {"node"}),
    "stress-ng": (["stress-ng", "--quiet", "--verify", "--malloc", "2", "--malloc-pthreads", "2",
                   "--malloc-ops", "20000", "--malloc-max", "512"], 0, {"stress-ng"}),
}


def plain_environment(*libraries):
    """The same on every run, and free of the make that may be running these tests."""
    env = preloading(*libraries)
    kept = {name: env[name] for name in ("PATH", "LD_PRELOAD") if name in env}
    date = "2020-01-01T00:00:00Z"
    return {**kept, "GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}


def measured(summary):
    """The processes whose balance is known, once it is checked that none escaped the shim."""
    found = processes(summary)
    assert [(each["comm"], each["warnings"]) for each in found if each["source"] != "shim"] == []
    assert [each for each in found if each["audit"]["status"] == "mismatch"] == []
    return found


@pytest.fixture(scope="module", params=PROGRAMS)
def alone(request, tmp_path_factory):
    """A program, and what it does with no shim."""
    argv, status, names = PROGRAMS[request.param]
    folder = tmp_path_factory.mktemp("alone")
    return argv, names, run(*argv, status=status, cwd=folder, env=plain_environment())


def test_same_output_and_status(alone, allocator, tmp_path):
    argv, names, expected = alone
    folder, summary = tmp_path / "work", tmp_path / "summary.json"
    folder.mkdir()
    done = accountd(*RUN, "--summary", summary, "--", *argv, cwd=folder,
                    env=plain_environment(allocator), status=expected.returncode)
    assert (done.stdout, done.stderr) == (expected.stdout, expected.stderr)
    assert names <= {each["comm"] for each in measured(summary) if each["allocs"] > 0}


NGINX_CONF = """
daemon off;
worker_processes 2;
pid nginx.pid;
events {{ }}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
    uwsgi_temp_path temp; scgi_temp_path temp;
    gzip on; gzip_types *;
    server {{
        listen 127.0.0.1:{port} reuseport;
        root .;
        location /proxy/ {{ proxy_pass http://127.0.0.1:{port}/; }}
    }}
}}
"""


def fetch(port, number):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", ["/page", "/proxy/page", "/missing"][number % 3],
                       headers={"Accept-Encoding": ["gzip", "identity"][number % 2]})
    with connection.getresponse() as response:
        answer = response.status, hashlib.sha256(response.read()).hexdigest()
    connection.close()
    return answer


def listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def serve_and_load(spawn, folder, launcher, env):
    """Loads nginx from eight clients and stops it gracefully; gives its answers and status."""
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX_CONF.format(port=port))
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    server = spawn(*launcher, nginx, "-p", folder, "-c", "nginx.conf", "-e", "error.log", env=env)
    wait_for(lambda: listening(port), "nginx to listen")
    with concurrent.futures.ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda number: fetch(port, number), range(300)))
    server.send_signal(signal.SIGQUIT)
    return answers, server.wait(60)


def test_nginx_with_workers_under_load(spawn, allocator, public_dir):
    """As root, the workers change to another user after the fork."""
    (public_dir / "page").write_text("".join(f"line {number}\n" for number in range(3000)))
    summary = public_dir / "summary.json"
    env = plain_environment(allocator)
    answers, status = serve_and_load(spawn, public_dir, [], env)
    assert ({code for code, _ in answers}, status) == ({200, 404}, 0)

    launcher = [ACCOUNTD, *RUN, "--summary", summary, "--"]
    assert serve_and_load(spawn, public_dir, launcher, env) == (answers, 0)
    master, *workers = measured(summary)
    assert len(workers) == 2
    assert all(worker["allocs"] > 300 for worker in workers)
