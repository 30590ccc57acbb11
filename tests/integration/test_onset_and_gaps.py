"""The days that `explain` and the charts give: when a change began, and when the images stopped."""

import json
from datetime import date

import pytest

from mmc_exporter.domain.scope import WHOLE_SITE, Scope
from mmc_exporter.explain.image_gaps import ImageGap
from mmc_exporter.explain.timeline import carried_on, timelines
from mmc_exporter.store import calibrations
from mmc_exporter.store.revisions import Selection
from tests.small import SmallSite, day, make_rows

WHO = ("--by", "Dr Lee", "--reason", "reviewed")
SHIFT = 80


def explained(site):
    return json.loads(site.command("explain", "--json"))[0]


def shifted_site(folder, **options):
    rows = make_rows(SHIFT, 8, **options) + make_rows(100, 8, start=SHIFT, shifted=True, **options)
    return SmallSite(folder, [row | {"point_of_care": None} for row in rows], draws=3, threshold=5)


@pytest.mark.parametrize(("effective", "dimensions"), [(145, 0), pytest.param(75, 4, marks=pytest.mark.full)])
def test_putting_a_reference_back_keeps_the_day_of_the_change_and_of_its_alerts(tmp_path, effective, dimensions):
    site = shifted_site(tmp_path, dimensions=dimensions).catch_up()
    before = explained(site)
    assert abs((date.fromisoformat(before["onset"]["day"]) - day(SHIFT)).days) <= 3
    assert before["drift_since"] < str(day(SHIFT + 30))

    site.command("calibrate", "--from", day(SHIFT), "--to", day(144), "--effective", day(effective), *WHO)
    assert explained(site)["drift_since"] is None
    for restored_on in (170, 179):
        site.command("calibrate", "--restore", 1, "--effective", day(restored_on), *WHO)
        after = explained(site)
        assert [after[key] for key in ("onset", "drift_since", "state")] == [
            before[key] for key in ("onset", "drift_since", "state")
        ]
        assert after["verdict"]["since"] == before["drift_since"]
        assert {warning["since"] for warning in after["warnings"]} == {w["since"] for w in before["warnings"]}
    assert f"since {before['drift_since']}" in site.command("explain", "--day", day(175)).splitlines()[0]
    assert site.alerts("MMCDriftDetected")[-1][3] == 179  # the record keeps each episode's own days


def test_a_change_that_began_under_another_reference_is_dated_by_its_images(tmp_path):
    site = shifted_site(tmp_path).catch_up(today=73)
    site.command("calibrate", "--from", day(2), "--to", day(71), "--effective", day(72), *WHO)
    site.command("calibrate", "--restore", 1, *WHO)
    assert abs((date.fromisoformat(explained(site)["onset"]["day"]) - day(SHIFT)).days) <= 2


def test_a_gap_is_dated_by_its_last_image_and_not_by_its_last_score(tmp_path):
    def sent(row, closed=range(81, 125)):
        return row["point_of_care"] != "Ward" or row["acquired_at"][:10] not in map(str, map(day, closed))

    site = SmallSite(tmp_path, list(filter(sent, make_rows(130))), draws=3).catch_up()
    ward = Scope.named("Ward")
    assert site.scores("Ward")[88] is not None
    with site.store.read() as connection:

        def lines(first=None, last=None):
            return timelines(connection, Selection("m", first, last), calibrations.load(connection, "m"))

        assert lines()[WHOLE_SITE].gaps == []
        assert lines()[ward].gaps == lines(day(115))[ward].gaps == [ImageGap(day(80), day(125))]
        assert lines(last=day(90))[ward].gaps == [ImageGap(day(80))]
        stopped = carried_on(connection, lines(last=day(100)), day(120))
    assert (stopped[WHOLE_SITE].last, stopped[WHOLE_SITE].gaps) == (day(120), [ImageGap(day(100))])
    assert stopped[ward].gaps == [ImageGap(day(80))]
