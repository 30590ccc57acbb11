"""The rules under promtool, and the routes, inhibitions and messages in a real Alertmanager."""

import base64
import email
import email.policy
import re
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from alerting.build import made_files
from mmc_exporter.detectors.registry import ALERT_KINDS
from mmc_exporter.serve import metrics
from mmc_exporter.serve.metrics.metric import Metric
from tests import monitoring
from tests.monitoring import ALERTING, ROOT, SECRETS
from tests.services import wait_for

RULES = [
    rule for path in ALERTING.glob("rules/*.yml") for rule in yaml.safe_load(path.read_text())["groups"][0]["rules"]
]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
RULE_TESTS = sorted(ALERTING.glob("tests/*.yml"))
AWKWARD_NAME = 'Salle "3" <b>&\\ 救急'


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_promtool_and_amtool_accept_the_files():
    assert "2 rule files found" in run("promtool", "check", "config", "--lint-fatal", ALERTING / "prometheus.yml")
    assert "1 templates" in run("amtool", "check-config", ALERTING / "alertmanager.yml")


@pytest.mark.parametrize("path", RULE_TESTS, ids=lambda path: path.stem)
def test_the_rules_pass_their_own_tests(path):
    run("promtool", "test", "rules", path)


def test_every_alert_is_shown_silent_and_then_firing():
    shown = {"Watchdog"}
    for path in RULE_TESTS:
        for case in yaml.safe_load(path.read_text())["tests"]:
            steps = case.get("alert_rule_test", [])
            if [bool(step["exp_alerts"]) for step in steps] == [False, True]:
                shown.add(steps[0]["alertname"])
    assert shown == set(ALERTS)


def test_every_alert_links_to_its_own_runbook():
    page = (ALERTING / "web/mmc-runbooks.html").read_text()
    assert set(re.findall(r'<h2 id="(\w+)"', page)) == {name.lower() for name in ALERTS}
    assert set(re.findall(r'href="#(\w+)"', page)) <= {name.lower() for name in ALERTS}
    for name, rule in ALERTS.items():
        assert set(rule["annotations"]) == {"summary", "description", "action", "dashboard", "runbook_url"}
        assert rule["annotations"]["runbook_url"].endswith(f"/user/mmc-runbooks.html#{name.lower()}")


def test_each_alert_of_a_detector_has_a_rule_of_its_severity_and_no_other_rule_is_about_a_model():
    rules = yaml.safe_load((ALERTING / "rules/models.yml").read_text())["groups"][0]["rules"]
    severities = {rule["alert"]: rule["labels"]["severity"] for rule in rules if "alert" in rule}
    assert severities == {name: kind.severity for name, kind in ALERT_KINDS.items()}


@pytest.mark.parametrize("name", ALERT_KINDS)
def test_a_rule_about_a_model_only_repeats_what_the_exporter_has_decided(name):
    expression = " ".join(ALERTS[name]["expr"].split())
    series = r"mmc:(current|paging)\{[^{}]+\}( == 1)?"
    or_its_flag = rf"( or {series} unless on \(model\) {series})?"
    assert re.fullmatch(rf"max (by|without) \([\w, ]+\) \( ?{series}{or_its_flag} ?\)( == 1)?", expression)
    named = set(re.findall(r'alert="(\w+)"', expression))
    assert named == {name} or not (named or "alert_open" in expression)


def test_the_runbook_page_and_the_kubernetes_rules_are_current():
    for path, text in made_files().items():
        assert path.read_text() == text, "run: python -m alerting.build"
    objects = yaml.safe_load_all((ROOT / "deploy/kubernetes/prometheus-rule.yml").read_text())
    assert [made["spec"] for made in objects] == [
        yaml.safe_load(path.read_text()) for path in sorted(ALERTING.glob("rules/*.yml"))
    ]


def test_the_rules_read_only_metrics_that_the_exporter_has():
    def declared(values):
        for value in values:
            if isinstance(value, Metric):
                yield value.name
            elif isinstance(value, tuple | dict):
                yield from declared(value.values() if isinstance(value, dict) else value)

    groups = ("alerts", "answers", "components", "drift", "health", "images", "performance")
    groups += ("harm", "positive_rate", "result_times")
    known = {name for group in groups for name in declared(vars(getattr(metrics, group)).values())}
    text = "\n".join(text for rule in RULES for text in (rule["expr"], *rule.get("annotations", {}).values()))
    recorded = re.compile(re.search(r'__name__=~"(.+)"', text)[1])
    copied = {f"mmc_{name}" for names in re.findall(r"""metric=~?["']([\w|]+)""", text) for name in names.split("|")}
    assert len(copied) > 30
    assert copied <= set(filter(recorded.fullmatch, known))
    assert set(re.findall(r"\bmmc_\w+", text)) <= known


@pytest.mark.parametrize("name", ALERTS)
def test_amtool_routes_each_alert_by_its_severity(name):
    labels = {"alertname": name, **ALERTS[name]["labels"]}
    receiver = {"critical": "mmc-page", "warning": "mmc-ticket", "none": "mmc-watchdog"}[labels["severity"]]
    config = f"--config.file={ALERTING / 'alertmanager.yml'}"
    assert run("amtool", "config", "routes", "test", config, *map("=".join, labels.items())).strip() == receiver


def alert(name, place=None, **labels):
    """`place` is "" for the whole site, and None for an alert that has no scope."""
    scope = (
        {} if place is None else {"scope": "point_of_care", "point_of_care": place} if place else {"scope": "overall"}
    )
    return {
        "labels": {"alertname": name, "model": "cxr", **ALERTS[name]["labels"], **scope, **labels},
        "annotations": {
            "summary": f"cxr: data drift at {place or 'the whole site'}",
            "description": "Since: 2020-03-26.\nDrift score (MMC+): 12.3",
            "action": "Tell the clinical owner.",
            "dashboard": "mmc-point-of-care",
            "runbook_url": f"http://localhost:9090/user/mmc-runbooks.html#{name.lower()}",
        },
    }


def ended(sent):
    now = datetime.now(UTC)
    return sent | {"startsAt": (now - timedelta(hours=1)).isoformat(), "endsAt": now.isoformat()}


def test_a_hospital_wide_shift_is_one_page_and_hides_nothing_else(tmp_path):
    rooms = [f"Room {number}" for number in range(30)]
    told = [
        alert("MMCDriftDetected", ""),
        alert("MMCPerformanceDropped", "Room 2", finding="pneumothorax"),
        alert("MMCPerformanceLow", "", finding="edema"),
        alert("MMCPerformanceLow", "Room 1", finding="effusion"),
        alert("MMCMonitorBlind"),
        alert("MMCResultsMissing"),
        alert("MMCSourceDown"),
        alert("MMCPointOfCareDrift", "Room 1", model="ct"),
        alert("MMCComponentDrifted", "Room 2", model="ct", component="kvp"),
        alert("MMCPerformanceDropped", "Room 1", model="ct", finding="bleed"),
        alert("MMCPositiveRateChanged", "Room 2", model="ct", finding="bleed"),
        alert("MMCResultsSlow", "", model="ct"),
    ]
    implied = [
        *(alert(name, room) for room in rooms for name in ("MMCPointOfCareDrift", "MMCOutlookHigh")),
        alert("MMCComponentDrifted", "", component="kvp"),
        alert("MMCPerformanceLow", "Room 1", finding="edema"),
        alert("MMCComponentHasNoValue", "", component="predictions", group="predictions"),
        alert("MMCScoresStale"),
        alert("MMCResultsSlow", "Room 3"),
        alert("MMCPositiveRateChanged", "", finding="edema"),
        alert("MMCPositiveRateChanged", "Room 1", model="ct", finding="bleed"),
        alert("MMCResultsSlow", "Room 1", model="ct"),
        alert("MMCPassesFailing"),
        alert("MMCComponentDrifted", "Room 1", model="ct", component="kvp"),
    ]
    with monitoring.webhook() as hook, monitoring.alertmanager(tmp_path, hook) as alertmanager:
        alertmanager.post(implied + told)
        wait_for(lambda: len(hook.received) >= 8)

    sent = [one["labels"] for _, _, body in hook.received for one in body["alerts"]]
    assert sorted(sorted(labels.items()) for labels in sent) == sorted(sorted(one["labels"].items()) for one in told)
    pages = sorted((body["groupLabels"]["model"], body["groupLabels"]["topic"]) for body in hook.bodies("/page"))
    topics = {"ct": ("drift", "performance"), "cxr": ("answers", "drift", "monitor", "performance")}
    assert pages == [(model, topic) for model, own in topics.items() for topic in own]
    assert {headers["Authorization"] for _, headers, _ in hook.received} == {f"Bearer {SECRETS['webhook_token']}"}


def test_pagerduty_gets_one_incident_when_a_room_drifts_before_the_whole_site(tmp_path):
    room, site = alert("MMCPointOfCareDrift", AWKWARD_NAME), alert("MMCDriftDetected", "")
    with monitoring.webhook() as hook, monitoring.alertmanager(tmp_path, hook, "mmc-pagerduty") as alertmanager:
        for count, alerts in enumerate(([room], [site], [ended(site), ended(room)]), 1):
            alertmanager.post(alerts)
            wait_for(lambda count=count: len(hook.received) >= count)

    first, second, _ = events = hook.bodies("/pagerduty")
    assert [event["event_action"] for event in events] == ["trigger", "trigger", "resolve"]
    assert len({event["dedup_key"] for event in events}) == 1
    assert first["routing_key"] == SECRETS["pagerduty_key"]
    assert first["payload"]["severity"] == "critical"
    assert first["payload"]["summary"] == f"[CRITICAL] cxr: data drift at {AWKWARD_NAME}"
    assert second["payload"]["summary"] == "[CRITICAL] cxr: data drift at the whole site"
    assert "12.3\n\nWhat to do: Tell the clinical owner." in first["payload"]["custom_details"]["firing"]
    runbook, dashboard = (link["href"] for link in first["links"])
    assert runbook == room["annotations"]["runbook_url"]
    assert parse_qs(urlsplit(dashboard).query) == {"var-model": ["cxr"], "var-point_of_care": [AWKWARD_NAME]}


@contextmanager
def mailbox():
    class Session(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 Ready\r\n")
            for line in self.rfile:
                verb, *words = line.split()
                if verb == b"AUTH":
                    server.login = base64.b64decode(words[1]).decode().split("\0")[1:]
                elif verb == b"DATA":
                    self.wfile.write(b"354 Go on\r\n")
                    raw = b"".join(iter(self.rfile.readline, b".\r\n"))
                    server.messages.append(email.message_from_bytes(raw, policy=email.policy.default))
                replies = {b"EHLO": b"250-Hello\r\n250 AUTH PLAIN", b"AUTH": b"235 Welcome", b"QUIT": b"221 Bye"}
                self.wfile.write(replies.get(verb, b"250 OK") + b"\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        server.messages = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_an_email_says_what_to_do_and_keeps_a_rooms_name_as_text(tmp_path):
    room = alert("MMCPointOfCareDrift", AWKWARD_NAME)
    with (
        mailbox() as smtp,
        monitoring.webhook() as hook,
        monitoring.alertmanager(tmp_path, hook, "mmc-email", smtp.server_address[1]) as alertmanager,
    ):
        alertmanager.post([room])
        wait_for(lambda: smtp.messages)
        alertmanager.post([ended(room)])
        wait_for(lambda: len(smtp.messages) == 2)

    firing, resolved = smtp.messages
    assert smtp.login == ["mmc-exporter", SECRETS["smtp_password"]]
    assert firing["Subject"] == f"[CRITICAL] cxr: data drift at {AWKWARD_NAME}"
    assert "What to do: Tell the clinical owner." in firing.get_body("plain").get_content()
    html = firing.get_body("html").get_content()
    assert AWKWARD_NAME not in html
    assert AWKWARD_NAME in unescape(html)
    runbook, dashboard = map(unescape, re.findall(r'href="(.+?)"', html))
    assert runbook == room["annotations"]["runbook_url"]
    assert dashboard.startswith("http://localhost:3000/d/mmc-point-of-care?")
    assert parse_qs(urlsplit(dashboard).query) == {"var-model": ["cxr"], "var-point_of_care": [AWKWARD_NAME]}
    assert resolved["Subject"].startswith("[RESOLVED] cxr")
    assert resolved.get_body("plain").get_content().strip() == f"No longer true: cxr: data drift at {AWKWARD_NAME}"
