"""Prometheus and Alertmanager on loopback, from the shipped files, and a webhook that keeps what it is sent."""

import json
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

import yaml

from tests.services import free_port, wait_for

ROOT = Path(__file__).resolve().parents[1]
ALERTING = ROOT / "alerting"
SECRETS = {"webhook_token": "token-for-tests", "smtp_password": "password-for-tests", "pagerduty_key": "key-for-tests"}


@dataclass
class Server:
    address: str

    @property
    def url(self):
        return f"http://{self.address}"

    def get(self, path, **parameters):
        with urlopen(f"{self.url}{path}?{urlencode(parameters, doseq=True)}", timeout=60) as response:
            return response.read().decode()


class Prometheus(Server):
    def api(self, path, **parameters):
        return json.loads(self.get(f"/api/v1/{path}", **parameters))["data"]

    def query(self, query, **parameters):
        return self.api("query", query=query, **parameters)["result"]

    def query_range(self, query, start, end, step):
        return self.api("query_range", query=query, start=start, end=end, step=step)["result"]

    def firing(self, name):
        alerts = self.api("alerts")["alerts"]
        return [alert for alert in alerts if alert["labels"]["alertname"] == name and alert["state"] == "firing"]


class Alertmanager(Server):
    def alerts(self):
        return json.loads(self.get("/api/v2/alerts"))

    def post(self, alerts):
        request = Request(
            f"{self.url}/api/v2/alerts", json.dumps(alerts).encode(), {"Content-Type": "application/json"}
        )
        urlopen(request, timeout=30).close()


@dataclass
class Webhook(Server):
    received: list = field(default_factory=list)  # of (path, headers, body)

    def bodies(self, path):
        return [body for to, _, body in self.received if to == path]


@contextmanager
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            hook.received.append((self.path, self.headers, body))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        hook = Webhook(f"127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield hook
        finally:
            server.shutdown()


@contextmanager
def _running(server, folder, *command):
    log = folder / "server.log"
    with log.open("a") as output:
        process = subprocess.Popen([*command, f"--web.listen-address={server.address}"], cwd=folder, stderr=output)
    try:
        wait_for(lambda: process.poll() is not None or server.get("/-/ready"), 60)
        assert process.poll() is None, log.read_text()
        yield server
    finally:
        process.terminate()
        process.wait(60)


def prometheus(folder, exporter=None, alertmanager=None, interval="500ms", more_rules=""):
    """Scrapes the exporter at that URL, if there is one. Its blocks are in `folder / "data"`, and are kept for good."""
    shutil.copytree(ALERTING, folder, dirs_exist_ok=True)
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"] |= {"scrape_interval": interval, "evaluation_interval": interval}
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [urlsplit(exporter).netloc] if exporter else []
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = (
        [alertmanager.address] if alertmanager else []
    )
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    with (folder / "rules/models.yml").open("a") as rules:
        rules.write(more_rules)
    for rules in folder.glob("rules/*.yml"):
        rules.write_text(
            re.sub(r"(interval: 1m|for: 30m)", lambda key: f"{key[0].split()[0]} {interval}", rules.read_text())
        )
    server = Prometheus(f"127.0.0.1:{free_port()}")
    flags = ["--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y", "--rules.alert.resend-delay=5s"]
    flags += ["--web.user-assets=web", f"--web.external-url={server.url}"]
    return _running(server, folder, "prometheus", "--config.file=prometheus.yml", *flags)


def alertmanager(folder, hook, page="mmc-page", smtp_port=9, group_wait="1s"):
    """Every receiver is pointed at loopback, and only the waits before a message are shortened."""
    shutil.copytree(ALERTING, folder, dirs_exist_ok=True)
    for name, secret in SECRETS.items():
        (folder / name).write_text(secret)
    config = yaml.safe_load((folder / "alertmanager.yml").read_text().replace("/run/secrets", str(folder)))
    for route in (config["route"], *config["route"]["routes"]):
        route |= {"group_wait": group_wait, "group_interval": "500ms"}
        if route["receiver"] == "mmc-page":
            route["receiver"] = page
    for receiver in config["receivers"]:
        for settings in receiver.get("webhook_configs", ()):
            settings["url"] = hook.url + urlsplit(settings["url"]).path
        for settings in receiver.get("pagerduty_configs", ()):
            settings["url"] = hook.url + "/pagerduty"
        for settings in receiver.get("email_configs", ()):
            settings |= {"smarthost": f"127.0.0.1:{smtp_port}", "require_tls": False}
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    program = shutil.which("alertmanager") or "prometheus-alertmanager"
    flags = ["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]
    return _running(Alertmanager(f"127.0.0.1:{free_port()}"), folder, program, *flags)
