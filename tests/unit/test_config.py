import json
import pickle
import re
import subprocess
import sys
import traceback
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from mmc_exporter.config import Config, ImagesConfig, ModelConfig, OutputConfig, SourceConfig, load_config
from mmc_exporter.config.cron import cron_trigger
from mmc_exporter.domain.outputs import Output
from mmc_exporter.errors import ExporterError

GOOD = """\
timezone: America/New_York
models:
  cxr:
    source:
      url: postgresql://reader:hunter2@mirror/pacs
      table: mmc_images
    reference: {from: 2019-10-01, to: 2019-12-31}
"""
MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mmc.yml").write_bytes(text.encode())
        return load_config(tmp_path / "mmc.yml")

    return load


def test_the_manuals_example_loads_with_its_defaults(load, tmp_path):
    config = load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    model = config.models["chest-xray"]
    assert (config.store.url.database, config.schedule) == (str(tmp_path / "mmc.db"), "0 7 * * *")
    assert (model.threshold, model.window_days, model.draws, model.lookback_days) == (10, 30, 20, 45)
    assert (model.reference.first, len(model.watched_fields)) == (date(2019, 10, 1), 17)
    assert model.source.url.url.drivername == "postgresql+psycopg"
    assert pickle.loads(pickle.dumps(config)) == config


def test_the_manual_names_every_key():
    sections = (Config, ModelConfig, SourceConfig, OutputConfig, ImagesConfig)
    keys = [key for section in sections for key in section.model_fields]
    assert [key for key in keys if f"| `{key}` |" not in MANUAL] == []


def test_a_file_saved_on_windows_is_the_same_config(load):
    assert load("\ufeff" + GOOD.replace("\n", "\r\n")) == load(GOOD)


def test_paths_start_at_the_config_file(load, tmp_path):
    (tmp_path / "tuned").mkdir()
    text = re.sub(r"url.*\n.*", "file: in/a.csv", GOOD) + "    images: {root: pacs, encoder: tuned}\n"
    config = load(text + "store: sqlite:///s.db\n")
    model = config.models["cxr"]
    found = [model.source.file, model.images.root, model.images.encoder, config.store.url.database]
    assert list(map(Path, found)) == [tmp_path / name for name in ("in/a.csv", "pacs", "tuned", "s.db")]


def test_fields_and_findings_are_named_as_columns_are(load):
    extra = "    fields: {GridRatio: number, ExamCode: ignore}\n    operating_points: {Pleural Effusion: 0.4}\n"
    model = load(GOOD + extra).models["cxr"]
    assert model.watched_fields["grid_ratio"].kind == "number"
    assert "exam_code" not in model.watched_fields
    assert model.operating_points == {"pleural_effusion": 0.4}


def test_an_output_can_be_given_a_range(load):
    model = load(GOOD + "    outputs: {pred_Cancer: {type: score, range: [0, 100]}, ich: {type: score}}").models["cxr"]
    assert model.declared_outputs == {"cancer": Output(finding="cancer", range=(0, 100))}


def test_classes_stay_as_they_are_typed_whatever_yaml_would_make_of_them(load):
    model = load(GOOD + "    outputs: {d: {type: class, values: [no, 010, 1.10, None]}}").models["cxr"]
    assert model.output("d").values == ("no", "010", "1.10", "None")


def test_models_can_share_settings(load):
    models = load(GOOD.replace("cxr:", "cxr: &base") + "  no: {<<: *base, seed: 010}\n").models
    assert (models["no"].source, models["no"].seed) == (models["cxr"].source, 10)


def test_a_password_from_the_environment_may_hold_any_character(load, monkeypatch):
    monkeypatch.setenv("PW", "a@b/c:%41 #?")
    url = load(GOOD.replace("hunter2", "${PW}")).models["cxr"].source.url.url
    assert (url.password, url.host) == ("a@b/c:%41 #?", "mirror")


def test_no_text_form_shows_a_secret(load):
    config = load(
        GOOD.replace("table: mmc_images", "query: SELECT * FROM dblink('password=hunter2')")
        + "    images: {root: /, encoder: 'https://encoder/score?code=hunter2', api_key: hunter2}\n"
        + "store: postgresql://db/mmc?password=hunter2&sslpassword=hunter2\n"
    )
    assert "hunter2" not in f"{config} {config!r} {config.store} {json.dumps(config.describe())}"
    assert config.store.url.query["password"] == "hunter2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "timezone is required"),
        (GOOD.replace("timezone", "timezon"), "line 1: timezon: unknown key. Did you mean timezone?"),
        (GOOD + "    treshold: 5", "line 8: models.cxr.treshold: unknown key. Did you mean threshold?"),
        (GOOD.replace("table", "tabel"), "line 6: models.cxr.source.tabel: unknown key. Did you mean table?"),
        (GOOD + "threshold: 5", "line 8: threshold: unknown key here. It belongs under a model"),
        (GOOD + "timezone: UTC", "line 8: timezone: this key is also on line 1"),
        (GOOD.replace("New_York", "NewYork"), "such as America/New_York"),
        (GOOD.replace("12-31", "02-30"), "line 7: models.cxr.reference.to: expected a real day"),
        (GOOD.replace("2019-12", "2018-12"), "`from` is after `to`"),
        (GOOD.replace("table", "file"), "give url and table, or url and query, or file alone"),
        (GOOD.replace("postgresql", "mysql"), "only PostgreSQL"),
        (GOOD.replace("hunter2", "x@hunter2"), "%40"),
        (
            GOOD.replace("hunter2", "${UNSET_NAME}"),
            "line 5: models.cxr.source.url: the environment variable UNSET_NAME",
        ),
        (GOOD.replace("url: ", 'url: "'), "line 5: this is not valid YAML"),
        (GOOD.replace("      url", "\turl"), "line 5: YAML allows no tabs"),
        (GOOD.replace("  cxr:", "  - cxr:"), "this takes no list"),
        (GOOD + "store: postgresql:/mmc:hunter2@db/mmc", "line 8: store: expected a URL"),
        (GOOD + "store: host=db password=hunter2", "line 8: store: expected a URL"),
        (GOOD + "store: postgresql://mmc:hunter2/mmc", "line 8: store: expected a URL"),
        (GOOD + "    images: {root: /, api_key: abc,hunter2}", "line 8: models.cxr.images.…: a key here has no value"),
        (GOOD + "    images: {root: /, encoder: 'https://a:hunter2@b'}", "Give its key as api_key"),
        (GOOD + "    threshold: hunter2", "line 8: models.cxr.threshold: expected"),
        (GOOD + "    threshold: nan", "line 8: models.cxr.threshold: expected"),
        (GOOD + "    window_days: 0", "greater than or equal to 1"),
        (GOOD + "    outputs: {ich: {range: [100, 0]}}", "outputs.ich: a range has its lowest answer first"),
        (GOOD + "    outputs: {ich: {range: 100}}", "outputs.ich.range: expected the lowest and the highest"),
        (GOOD + "    outputs: {ich: {range: [0, hunter2]}}", "line 8: models.cxr.outputs.ich.range"),
        (
            GOOD + "    outputs: {ich: {type: mask}}",
            "outputs.ich.type: expected a value that is 'score', 'flag'",
        ),
        (GOOD + "    outputs: {d: {type: class}}", "outputs.d: a class needs its `values`"),
        (GOOD + "    outputs: {d: {values: [A, B]}}", "a score has no `values`. Remove it, or give `type: class`"),
        (GOOD + "    outputs: {d: {type: class, values: A B}}", "d.values: expected a list of 2 to 100 classes"),
        (GOOD + "    outputs: {d: {type: class, values: [1, b, 1.0]}}", "classes 1 and 3 are the same"),
        (GOOD + "    outputs: {d: {type: class, values: [A, null]}}", "class 2 is empty, or is YAML's own syntax"),
        (GOOD + "    outputs: {d: {type: class, values: [A, B], unit: mm}}", "a class has no `unit`"),
        (GOOD + "    outputs: {d: {type: number, ordered: true}}", "a number has no `ordered`"),
        (GOOD + "    outputs: {d: {type: flag, range: [0, 1]}}", "a flag has no `range`"),
        (GOOD + "    outputs: {d: {type: number}}\n    operating_points: {d: 3}", "line 9: models.cxr.operating_p"),
        (GOOD + "    outputs: {d: {range: [0, 10]}}\n    operating_points: {D: 50}", "d is outside its `range`"),
        (GOOD + "    fields: {grid: text}", "'category', 'number' or 'ignore'"),
        (GOOD + "    fields: {ImageID: category}", "is reserved"),
        (GOOD + "    fields: {appearance: number}", "is reserved"),
        (GOOD + "    fields: {exam_cod: ignore}", "Did you mean exam_code?"),
        (GOOD + "schedule: 0 7 * *", "line 8: schedule: expected five cron fields"),
        (GOOD + "schedule: 0 25 * * *", "the hour field"),
        (GOOD + "schedule: 0 7 30 2 *", "never comes"),
        (GOOD + "keep_images_days: 74", "must be at least 75"),
        ("models: &loop {a: *loop}", "nested"),
    ],
    ids=lambda value: value[-25:],
)
def test_each_mistake_has_its_message_and_shows_no_secret(load, text, message):
    with pytest.raises(ExporterError, match=re.escape(message)) as caught:
        load(text)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value, limit=0))


def test_a_missing_file_names_the_option(tmp_path):
    with pytest.raises(ExporterError, match=r"--config\.file"):
        load_config(tmp_path / "mmc.yml")


@pytest.mark.parametrize(
    ("expression", "days"),  # of March 2020, whose 1st is a Sunday
    [
        ("0 7 * * 0", [1, 8, 15, 22]),
        ("0 7 * * 7", [1, 8, 15, 22]),
        ("0 7 * * 1-5", [2, 3, 4, 5, 6, 9]),
        ("0 7 * mar FRI-SUN", [1, 6, 7, 8]),
        ("0 7 * * */3", [1, 4, 7, 8]),
        ("0 7 4 * 1", [2, 4, 9, 16]),
        ("0 7 */2 * 1", [9, 23]),
    ],
)
def test_a_schedule_fires_when_cron_would(expression, days):
    zone = ZoneInfo("America/New_York")
    trigger, now = cron_trigger(expression, zone), datetime(2020, 3, 1, tzinfo=zone)
    for day in days:
        now = trigger.get_next_fire_time(None, now.replace(minute=1))
        assert now == datetime(2020, 3, day, 7, tzinfo=zone)


def test_reading_the_config_loads_no_heavy_library():
    script = "import sys, mmc_exporter.config; print({'numba', 'scipy', 'duckdb', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
