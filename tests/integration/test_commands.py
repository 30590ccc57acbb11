"""How the commands fail, and what they share."""

import json
import subprocess
import sys

import pytest
import yaml

from mmc_exporter import __version__
from tests.services import execute, load_rows
from tests.sites import COMMAND
from tests.small import SmallSite, day, make_rows


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory, new_database):
    url = new_database()
    site = SmallSite(tmp_path_factory.mktemp("commands"), make_rows(72), source={"url": url, "table": "mmc_images"})
    load_rows(url, site.rows)
    execute(url, "CREATE VIEW undated AS SELECT image_id, acquired_at AS study_date FROM mmc_images")
    return site.catch_up()


@pytest.mark.parametrize(
    ("typed", "mistyped", "message"),
    [
        ("throw-away-password", "wrong-password", "password"),
        ("table: mmc_images", "table: mmc_imags", "mmc_imags"),
        ("table: mmc_images", "table: undated", "has no column acquired_at (found: study_date)"),
        ("draws:", "drows:", "Did you mean draws?"),
    ],
)
def test_a_mistake_gives_one_message_and_harms_nothing(mirrored, typed, mistyped, message):
    original, scores = mirrored.config_file.read_text(), mirrored.table(scope=None)
    mirrored.config_file.write_text(original.replace(typed, mistyped))
    try:
        (line,) = mirrored.command("run", status=1).splitlines()
    finally:
        mirrored.config_file.write_text(original)
    assert message in line
    assert "wrong-password" not in line
    assert mirrored.catch_up().table(scope=None) == scores


def test_a_mirror_and_a_file_give_the_same_scores(mirrored, tmp_path):
    assert SmallSite(tmp_path, mirrored.rows).catch_up().scores() == mirrored.scores()


def test_one_failing_model_leaves_the_others_running(tmp_path):
    site = SmallSite(tmp_path, make_rows(72))
    good = yaml.safe_load(site.config_file.read_text())["models"]["m"]
    site.edit(models={"broken": good | {"source": {"file": "absent.csv"}}, "m": good})
    assert "models.broken.source" in site.command("run", status=1)
    assert max(site.scores()) == 71
    site.command("run", "--model", "m")
    assert "only broken, m" in site.command("run", "--model", "n", status=1)


def test_an_unreachable_store_is_one_message(tmp_path, postgres):
    site = SmallSite(tmp_path, [], postgres.url("absent"))
    (line,) = site.command("run", "--log.format", "json", status=1).splitlines()
    assert 'database "absent" does not exist' in json.loads(line)["msg"]
    assert postgres.password not in line


def test_the_exports_have_their_columns_and_as_of_takes_a_day(mirrored):
    assert mirrored.command("export", "scores", "--as-of", day(80)) == (
        "model,point_of_care,day,status,images,mmc_plus,lower,upper,outlook,metadata,predictions,appearance,"
        "threshold,drift_active,calibration_id,revision,computed_at\n"
    )
    header, first, *_ = mirrored.command("export", "components").splitlines()
    assert header.endswith("day,component,group,distance,score,lower,upper,weight,contribution,effect_size,drifted")
    assert first.startswith(f"m,,{day(29)},point_of_care,metadata,")
    header, first, *_ = mirrored.command("export", "performance").splitlines()
    assert (
        header
        == "model,point_of_care,day,finding,measure,value,labelled,band_lower,band_upper,labelled_from,labelled_through"
    )
    assert first.startswith(f"m,,{day(29)},effusion,auroc,0.9")


def test_help_and_version_load_no_heavy_library():
    assert __version__ in subprocess.run([COMMAND, "--version"], capture_output=True, text=True).stdout
    code = "import sys, mmc_exporter.cli; print({'numpy', 'sqlalchemy', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
