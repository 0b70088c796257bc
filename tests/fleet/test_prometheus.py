"""The files in user/fleet/, against Debian's Prometheus and systemd."""

import json
import re
import subprocess
import urllib.parse

import pytest

from fleet.island import Island, fetch
from harness import ACCOUNTD, MIB, ROOT, free_port, run, wait_for

FLEET = ROOT / "user/fleet"
LEAK_BYTES_PER_S = 2_000_000


class Prometheus:
    def __init__(self, spawn, folder, servers):
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}/api/v1/"
        targets = [f"127.0.0.1:{server.port}" for server in servers]
        (folder / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "500ms"},
            "rule_files": [str(FLEET / "alerts.yml")],
            "scrape_configs": [{"job_name": "accountd", "static_configs": [{"targets": targets}]}],
        }))
        spawn("prometheus", f"--config.file={folder}/prometheus.yml",
              f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}",
              stderr=subprocess.DEVNULL)

    def query(self, expression):
        try:
            text = fetch(self.url + "query?" + urllib.parse.urlencode({"query": expression}))
        except OSError as error:
            assert getattr(error, "code", 503) == 503, f"{error}: {expression}"
            return []  # still starting
        return json.loads(text)["data"]["result"]

    def until(self, expression):
        return wait_for(lambda: self.query(expression), expression, timeout=90)


def expand(query):
    """As Grafana does with "All" selected."""
    return re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "1m"))


def test_prometheus_finds_the_leak_and_fills_the_dashboard(island, spawn, tmp_path):
    with Island() as second:
        leaker, steady = island.holder("leaker"), second.holder("steady", 50 * MIB)
        leaker.tell("leak", LEAK_BYTES_PER_S // 100)
        steady.tell("pool", MIB, "cache")
        servers = [island.serve(), second.serve("--match", "steady")]
        prometheus = Prometheus(spawn, tmp_path, servers)
        prometheus.until("count(count_over_time(accountd_balance_bytes[1m]) >= 6) == 2")

        [growing] = prometheus.query("deriv(accountd_balance_bytes[1m]) > 1000")
        assert growing["metric"] == {"pid": str(leaker.pid), "comm": "leaker", "job": "accountd",
                                     "instance": f"127.0.0.1:{servers[0].port}"}
        # One late reading can tilt the slope of the first few seconds.
        for rate in ('deriv(accountd_balance_bytes{comm="leaker"}[1m])',
                     'accountd_growth_bytes_per_second{comm="leaker"}'):
            prometheus.until(f"abs({rate} / {LEAK_BYTES_PER_S} - 1) <= 0.25")

        dashboard = json.loads((FLEET / "dashboard.json").read_text())
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)",
                                           variable["query"]).groups()
            assert label in prometheus.until(expand(selector))[0]["metric"]
        names = set(re.findall(r"(?<!:)\baccountd_\w+", (FLEET / "alerts.yml").read_text()))
        for query in *map(expand, queries), *names:
            # Only a guest has a limit and a kill; tests/long/test_cgroups.py finds these series.
            (prometheus.query if "accountd_group_" in query else prometheus.until)(query)

        leaker.end()
        prometheus.until('absent(accountd_balance_bytes{comm="leaker"})')


def test_alert_rules():
    run("promtool", "check", "rules", "--lint-fatal", FLEET / "alerts.yml")
    run("promtool", "test", "rules", ROOT / "tests/fleet/alerts_test.yml")


@pytest.mark.parametrize("drop_in, exposure", [(None, 25), ("accountd-probes.conf", 30),
                                               ("accountd-shim.conf", 25)])
def test_systemd_accepts_the_unit(tmp_path, drop_in, exposure):
    unit = tmp_path / "accountd.service"
    unit.write_text((FLEET / unit.name).read_text().replace("/usr/bin/accountd", str(ACCOUNTD)))
    if drop_in:
        (tmp_path / "accountd.service.d").mkdir()
        (tmp_path / "accountd.service.d" / drop_in).write_text((FLEET / drop_in).read_text())
    assert str(tmp_path) not in run("systemd-analyze", "verify", "--man=no", unit).stderr
    run("systemd-analyze", "security", "--offline=true", f"--threshold={exposure}", unit)
