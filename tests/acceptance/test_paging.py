"""The NIH stream, from the mirror to a webhook, through the shipped Prometheus and Alertmanager files."""

import signal
import time
from datetime import date, timedelta
from urllib.request import urlopen

from mmc_exporter.domain.days import day_end
from tests import monitoring
from tests.scored import NIH_BEFORE_THE_SHIFT
from tests.services import execute, free_port, wait_for

# Over the time in which Prometheus evaluates, and Alertmanager waits and sends.
SETTLE_SECONDS = 3


def messages_about(hook, names):
    return [
        body for _, _, body in hook.received if any(alert["labels"]["alertname"] in names for alert in body["alerts"])
    ]


def drift_messages(hook):
    return messages_about(hook, {"MMCDriftDetected", "MMCPointOfCareDrift"})


def test_the_shift_is_one_page_that_outlasts_the_exporter(nih_site, tmp_path):
    [crossing] = [row["opened"] for row in nih_site().export("alerts") if row["alert"] == "MMCDriftDetected"]
    site, port = nih_site(before_the_shift=True), free_port()
    execute(site.url, "CREATE TABLE stream AS TABLE mmc_images")
    execute(site.url, "DELETE FROM mmc_images WHERE acquired_at::date > %s", [NIH_BEFORE_THE_SHIFT])

    def replay_through(day):
        if execute(
            site.url,
            "INSERT INTO mmc_images SELECT * FROM stream WHERE acquired_at::date <= %s "
            "AND acquired_at > (SELECT max(acquired_at) FROM mmc_images) RETURNING 1",
            [day],
        ):
            exporter.process.send_signal(signal.SIGHUP)  # which starts a pass
        end = day_end(day, site.config.timezone).timestamp()
        wait_for(lambda: prometheus.query(f"mmc_window_end_timestamp_seconds == {end}"), 300)
        time.sleep(SETTLE_SECONDS)

    with (
        monitoring.webhook() as hook,
        monitoring.alertmanager(tmp_path / "alertmanager", hook) as alertmanager,
        monitoring.prometheus(tmp_path / "prometheus", f"http://127.0.0.1:{port}", alertmanager) as prometheus,
    ):
        with site.serve(port=port) as exporter:
            wait_for(lambda: hook.bodies("/watchdog"))
            replay_through(date.fromisoformat(NIH_BEFORE_THE_SHIFT))
            wait_for(lambda: messages_about(hook, {"MMCMonitorBlind"}))  # the stream is years old
            assert not messages_about(
                hook, {"MMCDriftDetected", "MMCPointOfCareDrift", "MMCOutlookHigh", "MMCComponentDrifted"}
            )

            replay_through(date.fromisoformat(crossing) - timedelta(1))
            assert messages_about(hook, {"MMCOutlookHigh"})
            assert not drift_messages(hook)

            replay_through(date.fromisoformat(crossing))
            (page,) = wait_for(lambda: drift_messages(hook))
            scores = [exporter.value("mmc_plus", scope="overall")]

            replay_through(date(2020, 4, 6))
            (room,) = prometheus.firing("MMCPointOfCareDrift")
            assert room["labels"]["point_of_care"] == "Emergency"
            scores.append(exporter.value("mmc_plus", scope="overall"))

        wait_for(lambda: prometheus.query("up == 0"))
        time.sleep(SETTLE_SECONDS)
        (held,) = prometheus.firing("MMCDriftDetected")
        assert prometheus.firing("MMCMonitorBlind")
        assert not prometheus.query("prometheus_rule_evaluation_failures_total > 0")
        (alert,) = page["alerts"]
        with urlopen(alert["annotations"]["runbook_url"]) as runbook:
            assert '<h2 id="mmcdriftdetected">' in runbook.read().decode()

    assert drift_messages(hook) == [page]
    assert (page["receiver"], page["status"]) == ("mmc-page", "firing")
    assert alert["annotations"]["summary"] == "chest-xray: data drift across the whole site"
    texts = [one["annotations"]["description"] for one in (alert, held)]
    assert "Also drifting on their own: Emergency." in texts[1]
    for text, score in zip(texts, scores, strict=True):
        assert f"Since: {crossing}," in text
        assert f"(MMC+): {score:.1f} (between " in text
        assert "view_position (adds " in text
