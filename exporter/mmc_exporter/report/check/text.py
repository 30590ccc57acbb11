"""What `check` tells a new site."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime

from mmc_exporter.config import Config, ModelConfig
from mmc_exporter.domain.columns import ACQUIRED_AT, IMAGE_ID, LABEL_PREFIX, MODEL_VERSION, RESULT_AT
from mmc_exporter.domain.days import last_ended_day
from mmc_exporter.domain.scope import WHOLE_SITE
from mmc_exporter.errors import ExporterError
from mmc_exporter.inputs.tables import Layout, open_source
from mmc_exporter.pipeline.frozen_settings import raise_if_edited
from mmc_exporter.report.check.declarations import declaration_lines
from mmc_exporter.report.check.numbers import number_lines
from mmc_exporter.report.check.reports import report_lines
from mmc_exporter.report.check.result_times import result_time_lines
from mmc_exporter.report.check.survey import Survey, arrival, reference_problem, take_survey
from mmc_exporter.store import Store, calibrations
from mmc_exporter.store.calibrations import Calibration


def check_lines(config: Config, name: str) -> Iterator[str]:
    """Yield what `check` prints about one model, and then raise if a pass would fail."""
    model, now = config.models[name], datetime.now(UTC)
    with open_source(name, model, config.timezone) as source:
        survey = take_survey(source, model, now)
        about_reports = list(report_lines(source, survey, model))
    yield f"\nModel {name}"
    if declarations := source.declarations():
        yield from declaration_lines(name, model, declarations)
        yield ""
    source.raise_if_mostly_unreadable()
    ended = last_ended_day(now, config.timezone, model.result_delay_hours)
    if survey.newest is None:
        yield "  The source holds no images yet."
    else:
        yield f"  The source holds images from {survey.oldest} to {survey.newest}."
        yield f"  Looked at {survey.images:,} images, of the reference and the latest days."
        if survey.newest < ended:
            yield f"  It is {(ended - survey.newest).days:,} days behind, so scores will stop at {survey.newest}."
    for kind, count in (source.problems + Counter(duplicate_image_id=survey.duplicates)).items():
        yield f"  Problem rows: {count:,} {kind}"
    yield from _column_lines(source.layout, survey, model)
    yield from number_lines(survey.numbers, model)
    yield from _lateness_lines(survey, model, now.astimezone(config.timezone).date())
    yield from about_reports
    yield from result_time_lines(source.layout, survey, source.problems, model)
    yield from _file_lines(survey, model)

    history: list[Calibration] = []
    if store := Store.open_if_there(config.store):
        with store.read() as connection:
            history = calibrations.load(connection, name)
    yield from _scope_lines(survey, model, history)
    if history:
        raise_if_edited(config, history)
        yield "\n  A calibration is frozen. Only `mmc-exporter calibrate` changes it."
        return
    if survey.images and all(n in (MODEL_VERSION, RESULT_AT) or n.startswith(LABEL_PREFIX) for n in survey.values):
        raise ExporterError(f"models.{name}.source: no column has anything to watch. Add fields, outputs or images.")
    if problem := reference_problem(survey, model, WHOLE_SITE):
        period = model.reference
        if not any(period.first <= day <= period.last for day in survey.volume[WHOLE_SITE]):
            problem = "it is empty" if period.last <= ended else ""
        if problem:
            raise ExporterError(f"models.{name}.reference: {period.first} to {period.last} will not do: {problem}.")


def _column_lines(layout: Layout, survey: Survey, model: ModelConfig) -> Iterator[str]:
    yield "\n  Columns used"
    shown = {name: name if spelling == name else f"{name} (as {spelling})" for name, spelling in layout.used.items()}
    width = max(map(len, shown.values()))
    for name, text in shown.items():
        if name in (IMAGE_ID, ACQUIRED_AT) or not survey.images:
            yield f"    {text}"
        else:
            unused = "" if survey.values[name] else "  empty, so unused"
            yield f"    {text:<{width}}  {1 - survey.values[name] / survey.images:6.1%} missing{unused}"
    if absent := [name for name in model.watched_fields if name not in layout.used]:
        where = ", unless the files' headers have them" if model.images else ""
        yield f"  Fields not found, so not watched{where}: {', '.join(absent)}"
    if ignored := [column for column in layout.ignored if column not in layout.near]:
        yield f"  Columns ignored, and never read: {', '.join(ignored)}"
    for column, name in layout.near.items():
        yield f"  Column {column} is ignored, but looks like {name}. If it is, give it that name."
    answered = [output.finding for output in layout.outputs]
    if not answered:
        yield "  No pred_<finding> column: the model's outputs will not be watched."
    for finding in [*(output.finding for output in layout.labelled), *model.operating_points]:
        if finding not in answered:
            yield f"  {finding} has labels or an operating point, but there is no column pred_{finding}."
    if "embedding" not in layout.used and not ("image_path" in layout.used and model.images):
        yield "  No embedding, and no image_path with `images`: the images' appearance will not be watched."


def _lateness_lines(survey: Survey, model: ModelConfig, today: date) -> Iterator[str]:
    yield ""
    for what, have in (
        ("Results", survey.results),
        ("Labels in label_ columns" if model.reports else "Labels", survey.labels),
    ):
        found = arrival(survey, have)
        if found is None:
            yield f"  {what}: none."
            continue
        yield f"  {what}: on {found.share:.0%} of images; {found.delay_in_words}."
        # Today is not due yet, whatever the delay.
        hours = 24 * (found.late_days - (survey.newest == today))
        if what == "Results" and hours > model.result_delay_hours:
            yield f"    Set `result_delay_hours: {hours}`, or the model will seem to have stopped answering."


def _file_lines(survey: Survey, model: ModelConfig) -> Iterator[str]:
    if model.images and survey.paths:
        from mmc_exporter.encoders.files import read_files

        results = read_files(model.images, survey.paths, model.watched_fields, embed=model.images.encoder != "none")
        outcomes = Counter(result.unreadable or "readable" for result in results)
        yield f"  Of the latest {len(results)} image files: {', '.join(f'{n} {how}' for how, n in outcomes.items())}."
        if fields := sorted({name for result in results for name in result.header}):
            yield f"  Their headers give: {', '.join(fields)}"


def _scope_lines(survey: Survey, model: ModelConfig, history: Sequence[Calibration]) -> Iterator[str]:
    period = model.reference
    yield f"\n  Reference {period.first} to {period.last}, with windows of {model.window_days} days"
    for scope in survey.scopes():
        images = sum(count for day, count in survey.volume[scope].items() if period.first <= day <= period.last)
        intake = survey.intake(scope)
        lead = f"    {scope.title}: {images:,} images, and lately {intake.daily_volume:.1f} a day;"
        if history and (own := calibrations.in_force(history, scope, date.max)).scope(scope).components:
            yield f"{lead} has calibration {own.id}, of {own.reference_from} to {own.reference_to}."
            continue
        problem = reference_problem(survey, model, scope)
        if problem is None:
            waiting = survey.newest is None or survey.newest < period.last
            yield f"{lead} can be calibrated{f' once {period.last} is due' if waiting else ''}."
            is_late = survey.newest and intake.is_needlessly_late(period.first, period.last, model.window_days)
            if scope.is_whole_site and is_late and (sooner := intake.suggest(model.window_days, period.first)):
                yield f"      Nothing is watched until then. This would do, and ends over a year sooner: {sooner}"
            continue
        yield f"{lead} cannot be calibrated: {problem}."
        better = intake.suggest(model.window_days, period.first if images else None)
        if better is None:
            yield "      It has too few images for any window" + (
                "." if scope.is_whole_site else ", but counts in the whole site."
            )
            continue
        when = f", once {better.last} is due" if survey.newest and better.last > survey.newest else ""
        if not scope.is_whole_site and better.window_days <= model.window_days:
            command = f"mmc-exporter calibrate --point-of-care NAME --from {better.first} --to {better.last}"
            yield f"      It can have a reference of its own{when}, if the model worked there then: {command}"
        else:
            yield f"      This would work{when}: {better}"
