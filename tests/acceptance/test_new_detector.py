"""The manual's example, added to a copy of the package as the manual says, and nothing else changed."""

import re
import shutil
from pathlib import Path

import mmc_exporter
from tests import monitoring
from tests.services import wait_for
from tests.small import SmallSite, day, during, make_rows

MANUAL = (Path(__file__).parents[2] / "docs" / "adding-a-detector.md").read_text()
WORDS = "Children are reaching a model that was validated on adults (on 5 days in a row)."


def test_one_file_one_line_and_a_rule_bring_an_alert_to_every_surface(tmp_path):
    source, line, rule = re.findall(r"```\w+\n(.*?)```", MANUAL, re.DOTALL)
    package = shutil.copytree(Path(mmc_exporter.__file__).parent, tmp_path / "code" / "mmc_exporter")
    (package / "detectors/children.py").write_text(source)
    registry = package / "detectors/registry.py"
    registry.write_text(registry.read_text().replace("_REGISTERED = (\n", f"_REGISTERED = (\n{line}"))

    rows = [row | {"pred_effusion": None} for row in make_rows(80)]
    site = SmallSite(tmp_path / "site", during(rows[::14], range(75, 80), patient_age=3) + rows[1::2])
    site.environment["PYTHONPATH"] = str(package.parent)
    site.run("run", "--until", day(76))  # its count of days has to outlast the pass
    site.run("run")

    [episode] = [row for row in site.export("alerts") if row["alert"] == "MMCChildrenSeen"]
    assert (episode["severity"], episode["opened"], episode["closed"]) == ("warning", str(day(77)), "")
    site.run("report")
    assert WORDS in (site.folder / "report.html").read_text()
    assert WORDS in " ".join(site.run("explain").stdout.split())
    with (
        site.serve() as exporter,
        monitoring.prometheus(tmp_path / "prometheus", exporter.url, more_rules=rule) as prometheus,
    ):
        [alert] = wait_for(lambda: prometheus.firing("MMCChildrenSeen"), 60)
        assert alert["annotations"]["summary"] == "m: children are reaching the model"
        assert WORDS in exporter.get("/")
