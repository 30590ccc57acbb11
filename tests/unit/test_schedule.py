import time
from types import SimpleNamespace

from mmc_exporter.pipeline.outcome import PassOutcome
from mmc_exporter.serve import schedule
from tests.services import wait_for
from tests.small import SmallSite


def test_a_clock_that_is_set_back_starts_a_pass(tmp_path, monkeypatch):
    clock = SimpleNamespace(time=lambda: time.time() + 365 * 86400, monotonic=time.monotonic)
    monkeypatch.setattr(schedule, "time", clock)
    monkeypatch.setattr(schedule, "CLOCK_CHECK_SECONDS", 0.01)
    monkeypatch.setattr(schedule.Schedule, "_run", lambda *_: PassOutcome())
    passes = []
    running = schedule.Schedule(
        SmallSite(tmp_path, []).config, lambda model, _: passes.append(model), lambda: None, bool
    )
    try:
        wait_for(lambda: len(passes) == 1, 10)
        clock.time = time.time
        wait_for(lambda: len(passes) == 2, 10)
    finally:
        running.stop()
    assert passes == ["m", "m"]
