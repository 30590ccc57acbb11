"""The monitor's own health."""

import platform
from collections.abc import Iterator
from datetime import datetime, timedelta

from mmc_exporter import __version__
from mmc_exporter.serve.metrics.metric import Metric, Sample
from mmc_exporter.serve.snapshot import Snapshot

BUILD = Metric("mmc_exporter_build_info", "The exporter's version.")
STORE_UP = Metric("mmc_store_up", "1 if the store answers. While it does not, the last results are served.")
CONFIG_OK = Metric("mmc_config_last_reload_successful", "0 if the last reload failed, and the old config still runs.")
EVENTS = Metric("mmc_audit_events_total", "The events in the audit trail.")
HEAD = Metric("mmc_audit_head_info", "The number and hash of the audit trail's last event.")
MODEL = Metric("mmc_model_info", "Each configured model, with the site's time zone.")
OUTPUT = Metric("mmc_output_info", "Each output that the config declares, with its type and unit.")
LABELLER = Metric("mmc_report_labeller_info", "The program that makes labels from reports, if the model has one.")
DELAY = Metric("mmc_result_delay_seconds", "How long after its end a day is due.")
UTC_OFFSET = Metric("mmc_utc_offset_seconds", "How far the site's standard time is ahead of UTC.")
LAST_SUCCESS = Metric("mmc_last_success_timestamp_seconds", "When a pass last succeeded.")
LAST_RUN = Metric("mmc_last_run_success", "1 if the last pass succeeded.")
SOURCE_UP = Metric("mmc_source_up", "1 if the last pass that asked the source could reach it.")
DURATION = Metric("mmc_run_duration_seconds", "How long each stage of the last pass took.")
ROWS = Metric("mmc_source_rows", "The rows of the last sound read of the source.")
PROBLEMS = Metric("mmc_source_problem_rows", "The rows of that read that were left out or had an unreadable value.")

_ALWAYS_COUNTED = ("no_image_id", "no_time", "future_time", "duplicate_image_id")


def samples(snapshot: Snapshot, now: datetime) -> Iterator[Sample]:
    yield BUILD, {"version": __version__, "python_version": platform.python_version()}, 1
    yield STORE_UP, {}, snapshot.store_up
    yield CONFIG_OK, {}, snapshot.config_ok
    if snapshot.head.events:
        yield EVENTS, {}, snapshot.head.events
        yield HEAD, {"event": str(snapshot.head.events), "hash": snapshot.head.hash}, 1
    for model in snapshot.models:
        labels, state = {"model": model.name}, model.state
        yield MODEL, {**labels, "timezone": str(model.zone)}, 1
        for output in map(model.config.output, model.config.outputs):
            yield OUTPUT, {**labels, "finding": output.finding, "type": output.kind, "unit": output.unit or ""}, 1
        if model.config.reports:
            yield LABELLER, {**labels, "labeller": model.config.reports.labeller}, 1
        yield DELAY, labels, model.config.result_delay_hours * 3600
        offset, summer = (shift(now) or timedelta() for shift in (model.zone.utcoffset, model.zone.dst))
        yield UTC_OFFSET, labels, (offset - summer).total_seconds()
        yield LAST_SUCCESS, labels, state.last_success_at.timestamp() if state.last_success_at else None
        yield LAST_RUN, labels, state.error is None if state.last_run_at else None
        yield SOURCE_UP, labels, state.source_up
        for stage, seconds in state.durations.items():
            yield DURATION, {**labels, "stage": stage}, seconds
        if state.stored_through:
            yield ROWS, labels, state.source_rows
            for problem, count in {**dict.fromkeys(_ALWAYS_COUNTED, 0), **state.problems}.items():
                yield PROBLEMS, {**labels, "problem": problem}, count
