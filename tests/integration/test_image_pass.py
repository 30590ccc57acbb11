"""Image files in a pass."""

import shutil

import pytest

from tests.endpoint import thumbnail_endpoint, with_files
from tests.small import SmallSite, day, make_rows
from tests.small_models import small_vit

OVERALL = {"scope": "overall"}


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    root = tmp_path_factory.mktemp("share")
    return root, with_files(make_rows(73, per_day=6), root)


@pytest.fixture
def endpoint():
    with thumbnail_endpoint() as server:
        yield server


@pytest.fixture
def site(tmp_path, share, endpoint):
    shutil.copytree(share[0], tmp_path / "pacs")
    return SmallSite(tmp_path, share[1], images={"root": "pacs", "encoder": endpoint.url}, draws=2)


def test_each_image_is_embedded_once_and_a_late_file_is_picked_up(site, endpoint):
    late, damaged = (site.folder / "pacs" / site.rows[index]["image_path"] for index in (-8, -9))
    late.rename(site.folder / "late")
    damaged.write_bytes(damaged.read_bytes()[:-100])
    site.catch_up().catch_up()
    assert endpoint.images == len(site.rows) - 2
    assert [row["reason"] for row in site.table("images", None) if row["reason"]] == ["truncated", "missing"]
    assert site.metric("mmc_component_score", **OVERALL, component="kvp") is not None
    assert site.metric("mmc_component_weight", **OVERALL, component="view_position") > 0  # the row's, which varies

    (site.folder / "late").rename(late)
    site.catch_up()
    assert endpoint.images == len(site.rows) - 1
    assert [row["reason"] for row in site.table("images", None) if row["reason"]] == ["truncated"]
    assert site.metric("mmc_images_unreadable_total", **OVERALL) == 2
    assert site.metric("mmc_sketch_images_total", **OVERALL) == len(site.rows) - 2


def test_an_outage_fails_the_pass_and_no_day_is_scored_without_its_images(site, endpoint):
    site.catch_up(72)
    share, away = site.folder / "pacs", site.folder / "away"
    share.rename(away)
    share.mkdir()
    assert "images.root" in site.attempt().error
    shutil.copy(away / site.rows[0]["image_path"], share)
    assert "none of the 6 image files since" in site.attempt().error
    shutil.rmtree(share)
    away.rename(share)
    endpoint.refusing = True
    assert "401" in site.attempt().error
    assert max(site.scores()) == 71
    endpoint.refusing = False
    assert max(site.catch_up().scores()) == 72
    assert site.metric("mmc_images_unreadable_total", **OVERALL) == 0


def test_other_weights_stop_the_model_until_a_calibration_embeds_everything_again(site):
    site.edit("m", images={"root": "pacs", "encoder": str(small_vit(site.folder / "vit"))}).catch_up(72)
    before = site.table()
    small_vit(site.folder / "vit", seed=1)
    assert "weights or preprocessing" in site.attempt().error
    site.command("calibrate", "--from", day(0), "--to", day(69), "--by", "IT", "--reason", "new encoder")
    assert site.catch_up().table()[:-1] == before
    assert abs(site.metric("mmc_group_score", **OVERALL, group="appearance")) < 4


def test_the_sources_embeddings_are_never_mixed_with_another_encoders(site):
    site.write([row | {"embedding": [float(index)] * 16} if index % 2 else row for index, row in enumerate(site.rows)])
    assert "of one kind" in site.attempt().error
    assert not site.table()


def test_the_encoder_none_reads_headers_alone(site):
    site.edit("m", images={"root": "pacs", "encoder": "none"}).catch_up()
    assert site.metric("mmc_component_score", **OVERALL, component="kvp") is not None
    assert site.metric("mmc_component_unused_info", component="appearance") == 1
