"""`review draw`: choosing the cases, and recording how they were chosen."""

from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.codes import code_of
from mmc_exporter.domain.columns import PREDICTION_PREFIX, normal_name
from mmc_exporter.domain.days import window_start
from mmc_exporter.domain.error_codes import without_codes
from mmc_exporter.domain.images import Images
from mmc_exporter.domain.outputs import Output, outputs_of
from mmc_exporter.domain.scope import Scope
from mmc_exporter.errors import ExporterError
from mmc_exporter.review import strata, worklist
from mmc_exporter.review.records import Draw, Review, label_rates
from mmc_exporter.store import Store, calibrations, images, models, points_of_care, reviews, windows
from mmc_exporter.store.reviews import Case


@dataclass(frozen=True, kw_only=True)
class Request:
    model: str
    finding: str
    size: int
    seed: int
    scope: Scope
    first: date | None
    last: date | None


@dataclass(frozen=True, kw_only=True, repr=False)
class _Population:
    """The period's images that have an answer for the finding."""

    output: Output
    scope: Scope
    cases: list[Case]
    answers: NDArray
    labels: NDArray
    reference: tuple[NDArray, NDArray] | None  # its answers and labels


def draw_review(store: Store, config: ModelConfig, request: Request) -> tuple[Review, dict[int, Case]]:
    """A review and its cases by number. The same request on the same rows gives the review that it gave before."""
    with store.read() as connection:
        population = _population(connection, config, request)
        earlier = [found.result for found in reviews.imports(connection, request.model)]
    output, cases = population.output, population.cases
    review = Review(
        name=_name(request, population),
        model=request.model,
        output=output,
        point_of_care=population.scope.name,
        first=cases[0].day,
        last=cases[-1].day,
        images=len(cases),
        size=min(request.size, len(cases)),
        seed=request.seed,
    )
    random = np.random.default_rng([request.seed, code_of(output.finding)])
    if output.is_yes_or_no:
        chosen, design, sample = strata.draw(
            population.answers,
            population.labels,
            output.operating_point,
            review.size,
            random,
            rates=label_rates([result for result in earlier if result.review.output.finding == output.finding]),
            reference=population.reference,
        )
        draw = Draw(review=review, design=(design, sample))
    else:
        chosen = random.choice(len(cases), review.size, replace=False)
        draw = Draw(review=review, answers=population.answers[chosen].tolist())
    with store.write() as connection:
        if not reviews.draw_named(connection, review.name):
            reviews.add_draw(connection, draw, [cases[index] for index in chosen])
        return review, reviews.cases(connection, review.model, review.name)[review.name]


def _name(request: Request, population: _Population) -> str:
    asked = (request.model, population.output, population.scope.name, request.size, request.seed, population.cases)
    return worklist.name_from(
        sha256(repr(asked).encode() + population.answers.tobytes() + population.labels.tobytes()).digest()
    )


def _period(connection: Connection, config: ModelConfig, request: Request) -> tuple[date, date]:
    """The days asked for. By default they are one window, which ends with the latest stored day."""
    newest = images.last_day(connection, request.model)
    if newest is None:
        raise ExporterError(f"{request.model} has no stored images yet. `mmc-exporter run` reads them.")
    last = min(request.last or newest, newest)
    first = request.first or window_start(last, config.window_days)
    pruned_before = models.load(connection, request.model).pruned_before or date.min
    if first > last:
        raise ExporterError(f"--from: the latest stored image of {request.model} is of {newest}.")
    if (request.first or last) < pruned_before:
        raise ExporterError(f"the images of {request.model} before {pruned_before} are pruned. Choose later days.")
    return first, last


def _population(connection: Connection, config: ModelConfig, request: Request) -> _Population:
    model, (first, last) = request.model, _period(connection, config, request)
    scope = points_of_care.as_stored(connection, model, request.scope)
    # The trail keeps the name for good, and a stray one may be a patient's.
    if not scope.is_whole_site and scope not in points_of_care.scopes(connection, model):
        raise ExporterError(f"--point-of-care: {model} has too few images there. Draw from the whole site.")
    stored = windows.load(connection, model, first, last)
    period, reference, declared = stored.images, None, config.declared_outputs
    if history := calibrations.load(connection, model):
        frozen = calibrations.reference_of(connection, calibrations.in_force(history, scope, last), embeddings=False)
        period, reference = without_codes(period, frozen.usual_values), frozen.images
        declared = dict(history[-1].settings.method.outputs)  # by which the stored rows were read

    finding = normal_name(request.finding).removeprefix(PREDICTION_PREFIX)
    answers, labels = _columns(period, finding)
    usable = np.flatnonzero(~np.isnan(answers) & period.in_scope(scope))
    if not len(usable):
        known = period.of_scope(scope).findings()
        nearest = get_close_matches(finding, known, 1)
        advice = f"Did you mean {nearest[0]}?" if nearest else f"It answered for {', '.join(known) or 'nothing'} then."
        raise ExporterError(f"{model} has no answer for {finding} in {scope} from {first} to {last}. {advice}")
    known_from = reference if reference and finding in reference.findings() else period
    [output] = outputs_of(known_from, (finding,), config.operating_points, declared)
    return _Population(
        output=output,
        scope=scope,
        cases=[Case(date.fromordinal(period.days[index]), stored.ids[index]) for index in usable.tolist()],
        answers=answers[usable],
        labels=labels[usable],
        reference=_columns(reference, finding) if reference else None,
    )


def _columns(of: Images, finding: str) -> tuple[NDArray, NDArray]:
    return of.outputs((finding,))[:, 0], of.truths((finding,))[:, 0]
