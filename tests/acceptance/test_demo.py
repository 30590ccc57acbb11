import pytest

from tests.sites import Site


@pytest.fixture(scope="module")
def site(demo_site):
    return demo_site()


def test_the_demo_has_a_shift_in_one_room_and_a_room_that_closes(site):
    rows = site.export("scores", "--model", "chest-xray")
    latest = {row["point_of_care"]: row for row in rows}
    assert {place for place, row in latest.items() if row["drift_active"] == "1"} == {"", "Emergency"}
    assert len(latest) == 5
    assert all(latest[""][group] for group in ("metadata", "predictions", "appearance"))
    statuses = [row["status"] for row in rows if row["point_of_care"] == "Operating Room"]
    assert "too_few_images" in statuses
    assert statuses[-1] == "scored"
    components = {row["component"] for row in site.export("components", "--model", "chest-xray")}
    assert len(components) == 17 + 3


def test_the_demos_second_model_reads_dicom_files(site):
    assert {row["verdict"] for row in site.export("images", "--model", "effusion-dicom")} == {
        "accepted",
        "rejected",
        "unreadable",
    }


@pytest.mark.full
def test_the_head_ct_model_pages_once_for_missed_bleeds_and_shows_no_drift(tmp_path):
    site = Site(tmp_path)
    site.run("demo", "--folder", ".", "--model", "head-ct", "--no-serve")
    alerts = [(row["alert"], row["subject"]) for row in site.export("alerts") if not row["closed"]]
    assert alerts == [("MMCPerformanceDropped", "intracranial_haemorrhage")]
    assert max(float(row["mmc_plus"]) for row in site.export("scores")) < 5


def test_a_second_start_serves_at_once_and_goes_on_without_weights(site, tmp_path):
    offline = Site(tmp_path, site.environment | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")})
    with offline.serve(command="demo") as exporter:
        assert exporter.value("mmc_plus", model="chest-xray", scope="overall") >= 10
        exporter.wait_for_log("goes on without its model on DICOM files")
        exporter.wait_for_log("chest-xray: up to date")
    assert "throw-away-password" not in (tmp_path / "mmc-demo" / "mmc.yml").read_text()


def test_the_demo_never_overwrites_a_sites_own_config(tmp_path):
    site = Site(tmp_path).configure()
    assert "is not the demo's own" in site.run("demo", "--folder", ".", status=1).stderr
