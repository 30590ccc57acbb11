"""The monitor's own health. Of several replicas, it shows the worst."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from . import panels as p
from .frame import prometheus_board
from .panels import Column, Line, Panel
from .promql import AGE, MODEL, STALE_SECONDS

# Each check is 1 or 0.
CHECKS = {
    "Store": ("mmc_store_up", "Whether the exporter can reach its own database. If not, it serves its last results."),
    "Source": (f"mmc_source_up{{{MODEL}}}", "Whether the last pass could reach the mirror of PACS and RIS."),
    "Last pass": (f"mmc_last_run_success{{{MODEL}}}", "Whether the last pass finished. If not, the log says why."),
    "Config": ("mmc_config_last_reload_successful", "Whether the last reload worked. If not, the old config runs."),
}
# From the exporter's own series, so that it holds whatever the scrape job is called.
ANSWERING = f"max(mmc_model_info{{{MODEL}}}) or vector(0)"


def health() -> Dashboard:
    figures: list[Panel] = [
        p.figure("Exporter", "Whether Prometheus can scrape an exporter for this model.", ANSWERING, words=p.WORKING),
        *(p.figure(name, text, f"min({series})", words=p.WORKING) for name, (series, text) in CHECKS.items()),
        p.figure(
            "Last good pass",
            "How long ago a pass last succeeded. With the default schedule it is under a day.",
            f"time() - max(mmc_last_success_timestamp_seconds{{{MODEL}}})",
            "s",
        ),
    ]
    rows = [f'label_replace(min({series}), "check", "{name}", "", "")' for name, (series, _) in CHECKS.items()]
    checks = p.states(
        "Checks over time",
        "When each part failed. A gap is a time at which the exporter could not be scraped.",
        " or ".join(rows),
        "{{check}}",
        p.WORKING,
    )
    age = p.graph(
        "Age of the scores",
        "How long ago the scored day was due. It falls back after each pass. If it keeps rising, the mirror has "
        "stalled or passes fail, and new drift would go unseen.",
        [Line("Age", f"min({AGE})"), Line("Out of date", f"vector({STALE_SECONDS})", p.VERMILION, p.DASHED)],
        "s",
        step="1m",
    )
    duration = p.graph(
        "Length of the last pass",
        "How long the last pass took. It must stay well under the time between passes.",
        [Line("Length", f"sum(max by (stage) (mmc_run_duration_seconds{{{MODEL}}}))")],
        "s",
        step="1m",
    )
    problems = f"max by (problem) (mmc_source_problem_rows{{{MODEL}}})"
    details: list[Panel] = [
        p.listing(
            "Problem rows",
            "Source rows that the last read left out, or that had an unreadable value. Fix them in the mirror's view.",
            {"problem": "Problem"},
            [
                Column("Rows", problems, decimals=0),
                Column("Share", f"{problems} / scalar(max(mmc_source_rows{{{MODEL}}}) > 0)", "percentunit"),
            ],
            by="Rows",
        ).span(8),
        p.listing(
            "Stages of the last pass",
            "Where the last pass spent its time.",
            {"stage": "Stage"},
            [Column("Duration", f"max by (stage) (mmc_run_duration_seconds{{{MODEL}}})", "s")],
            by="Duration",
        ).span(8),
        p.listing(
            "Exporter versions",
            "The versions of mmc-exporter that are running. There should be one.",
            {"version": "Version"},
            [Column("Instances", "count by (version) (mmc_exporter_build_info)", decimals=0)],
            by="Instances",
        ).span(8),
    ]
    past: list[Panel] = [checks.interval("1m").height(6), age.min(0), duration.min(0)]
    layout = {"Now": figures, "Over time": past, "Last pass": details}
    board = prometheus_board("mmc-health", "Exporter health", "Is the monitor itself working?", layout)
    return board.time("now-7d", "now").refresh("1m")
