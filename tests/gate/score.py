"""make gate-score: the gate's verdicts on public leaks and on healthy programs, with no retries.

usage: score.py ACCOUNTD FOLDER JOBS
conda-forge's releases and the report of each run are kept in FOLDER.
"""

import collections
import concurrent.futures
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile

ACCOUNTD, FOLDER = (pathlib.Path(path).resolve() for path in sys.argv[1:3])
SOURCES = pathlib.Path(__file__).parent / "samples/score"
COLD_RUNS = 10
OUTCOMES = {0: "pass", 1: "fail", 3: "unmeasured"}


def python(setup, step):
    return ["python", "-c", f"{setup}\nfor i in range({{n}}): {step}"]


def piped(command):
    return ["sh", "-c", f"seq {{n}} | {command}"]


# The release that leaks, the one that does not, and what shows it.
LEAKS = {
    "jq mktime": ("jq==1.6", "jq==1.7.1", [
        "jq", "-n", "range({n}) | try ([tostring, 1, 2, 3, 4, 5, 6, 7] | mktime) catch empty"]),
    "jq ltrimstr": ("jq==1.7", "jq==1.7.1", ["jq", "-n", 'range({n}) | ltrimstr("a") | empty']),
    "CPython pathlib": ("python==3.12.6", "python==3.12.7",
                        python("import pathlib", "pathlib.Path(f'/data/name{i}').name")),
    "CPython threads": ("python==3.11.0", "python==3.11.1",
                        python("import threading", "t = threading.Thread(); t.start(); t.join()")),
    "ujson integers": ("python==3.12.7 ujson==5.11.0", "python==3.12.7 ujson==5.12.0",
                       python("import ujson", "ujson.loads('1' * 40)")),
    "pandas to_json": ("python=3.9 pandas==1.3.3", "python=3.9 pandas==1.4.0",
                       python("import pandas", "pandas.DataFrame({'a': range(100)}).to_json()")),
    "Ruby Ripper": ("ruby==3.2.2", "ruby==3.3.3",
                    ["ruby", "-rripper", "-e", '{n}.times { Ripper.parse("class Foo") }']),
}

# Debian's programs.
HEALTHY = {
    "node": ["node", "requests.js", "{n}"],
    "java": ["java", "-cp", FOLDER, "Requests", "{n}"],
    "python": ["/usr/bin/python3", "-c", "import shop; shop.serve({n})"],
    "perl": ["perl", "-e", 'for (1..{n}) { my %h = (id => $_); join(",", %h) =~ /(\\d+)/ }'],
    "tclsh": ["sh", "-c", "echo 'for {set i 0} {$i < {n}} {incr i} {split a,$i ,}' | tclsh"],
    "bash": ["bash", "-c", "for ((i = 0; i < {n}; i++)); do a=(x $i); b=${a[1]/1/2}; done"],
    "dash": ["dash", "-c", "i=0; while [ $i -lt {n} ]; do i=$((i + 1)); done"],
    "jq": piped("jq -c '{id: ., text: tostring}'"),
    "sqlite3": piped("sed 's/.*/select hex(&), & * 2;/' | sqlite3"),
    "mawk": piped("mawk '{ seen[$1 % 50] = $0 }'"),
    "bc": piped("sed 's/.*/sqrt(&)/' | bc -l"),
    "sed": piped("sed -E 's/([0-9])([0-9])/\\2\\1/'"),
    "grep": piped("grep -E '(1|2)[0-9]*5$'"),
    "gzip": piped("gzip | gzip -d"),
    "xz": piped("xz -1"),
    "zstd": piped("zstd"),
    "openssl": piped("openssl dgst -sha256"),
    "git": ["sh", "-c", "git init -q . && seq {n} | git cat-file --batch-check"],
    "xmllint": ["sh", "-c", "(echo '<a>'; seq -f '<b>%g</b>' {n}; echo '</a>') | "
                            "xmllint --stream --noout -"],
    "uniq": piped("cut -c1-2 | uniq -c"),
}


def install(packages):
    prefix = FOLDER / packages.replace("==", "-").replace("=", "-").replace(" ", "_")
    if not prefix.exists():
        subprocess.run(["micromamba", "create", "--quiet", "--yes", "--prefix", prefix,
                        "--channel", "conda-forge", *packages.split()], check=True)
    return prefix


def judge(name, command):
    """Each run is in a new folder."""
    env = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as cold, open(FOLDER / f"{name}.log", "w") as log:
        shutil.copytree(SOURCES, cold, dirs_exist_ok=True)
        status = subprocess.call([ACCOUNTD, "gate", "--scale", "1000,2000", "--", *command],
                                 cwd=cold, env=env, stdin=subprocess.DEVNULL,
                                 stdout=subprocess.DEVNULL, stderr=log)
    print(f"{name}: {OUTCOMES.get(status, 'error')}", flush=True)
    return OUTCOMES.get(status, "error")


def main():
    FOLDER.mkdir(parents=True, exist_ok=True)
    subprocess.run(["javac", "-d", FOLDER, SOURCES / "Requests.java"], check=True)
    sides = {(name, side): [install(packages) / "bin" / command[0], *command[1:]]
             for name, (*releases, command) in LEAKS.items()
             for side, packages in zip(["leaking", "fixed"], releases)}
    with concurrent.futures.ThreadPoolExecutor(int(sys.argv[3])) as pool:
        leaks = {key: pool.submit(judge, " ".join(key), command) for key, command in sides.items()}
        healthy = [pool.submit(judge, f"{name} {run}", command)
                   for run in range(COLD_RUNS) for name, command in HEALTHY.items()]
    caught = sum(leaks[name, "leaking"].result() == "fail" for name in LEAKS)
    cleared = sum(leaks[name, "fixed"].result() == "pass" for name in LEAKS)
    counts = collections.Counter(run.result() for run in healthy)
    print(f"Of {len(LEAKS)} leaks, {caught} failed, and {cleared} of their fixes passed.")
    print(f"Of {len(healthy)} healthy runs: {dict(counts)}")
    return caught + cleared < 2 * len(LEAKS) or counts["pass"] < len(healthy)


sys.exit(main())
