"""Noticing a wrong clock before its time is stamped on anything. The audit trail says when the store was last used."""

from datetime import UTC, date, datetime, timedelta

from sqlalchemy import func, select

from mmc_exporter.domain.days import WEEK_DAYS, last_ended_day
from mmc_exporter.inputs.tables import open_source
from mmc_exporter.pipeline.job import Job, PassOptions
from mmc_exporter.store import images, models, trail

JUMP = timedelta(days=30)
LONG_JUMP = timedelta(days=180)  # it is doubted even if the pass would find no new day
BRIEF = timedelta(days=7)


def check_clock(job: Job, options: PassOptions) -> bool:
    """Refuse a clock that has jumped with nothing to bear it out. Returns whether it has jumped forward.

    If it was the store's last passes that ran ahead, undo what they made due.
    """
    now = datetime.now(UTC)
    with job.store.read() as connection:
        times = trail.latest_times(connection, after=now)
        state = models.load(connection, job.name)
        server = connection.scalar(select(func.now())) if connection.dialect.name == "postgresql" else None
    if server and now - server > LONG_JUMP and not (times and now - times[-1] < JUMP):
        _require_word(job, options, now, f"the store's server says {server:%Y-%m-%d}")
        return True
    if not times:
        return False
    then, ahead = times[-1], [time for time in times if time > now]
    last_used = f"the store was last used on {then:%Y-%m-%d}"
    if then - now > JUMP:
        # A store that was in use for longer than a few days after `now` shows that this clock is behind.
        if ahead[0] - now < JUMP or then - ahead[0] > BRIEF:
            _require_word(job, options, now, last_used)
    elif now - then > JUMP:
        with open_source(job.name, job.model, job.config.timezone) as source:
            counts = source.daily_counts(then.date(), now.date())
            end = source.end(job.now)
        weeks = {(day - then.date()).days // WEEK_DAYS for day in counts if end and day <= end}
        new_days = (end or date.min) > (state.stored_through or date.min)
        if 2 * len(weeks) < (now - then) / timedelta(weeks=1) and (new_days or now - then > LONG_JUMP):
            _require_word(job, options, now, f"{last_used}, and the source has no images for most weeks since")
    if state.last_run_at and state.last_run_at - now > JUMP:
        _take_back_the_future(job, now)
    return now - then > JUMP


def _require_word(job: Job, options: PassOptions, now: datetime, evidence: str) -> None:
    finding = f"the clock says {now:%Y-%m-%d}, but {evidence}"
    if not options.accept_clock:
        raise job.error(
            f"{finding}. Nothing was changed. Set this machine's clock or, if it is right, run "
            f"`mmc-exporter run --model {job.name} --accept-clock`."
        )
    with job.store.write() as connection:
        options.record(connection, job.name, "--accept-clock", finding)


def _take_back_the_future(job: Job, now: datetime) -> None:
    """No day that has yet to end stays due, and no row stays recorded at a time that is yet to come."""
    ended = last_ended_day(now, job.config.timezone, job.model.result_delay_hours)
    with job.store.write() as connection:
        state = models.load(connection, job.name)
        images.restamp(connection, job.name, now)
        models.update(
            connection,
            job.name,
            stored_through=state.stored_through and min(state.stored_through, ended),
            scored_through=state.scored_through and min(state.scored_through, ended),
            last_success_at=None,
            last_run_at=None,
            changes_counted_from=None,
        )
