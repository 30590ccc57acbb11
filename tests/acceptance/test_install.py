"""The package as a user installs it, away from the checkout."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.small import SmallSite, make_rows

ROOT = Path(__file__).parents[2]


def call(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def wheel(folder):
    call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return str(next(folder.glob("*.whl")))


def test_the_wheel_holds_all_that_a_pass_and_a_report_need(tmp_path):
    target = tmp_path / "installed"
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, wheel(tmp_path), cwd=tmp_path)
    site = SmallSite(tmp_path / "site", make_rows(71))
    # -S leaves out the .pth file that points at the checkout.
    environment = os.environ | {"PYTHONPATH": f"{target}:{sysconfig.get_path('purelib')}"}
    for arguments in (["run"], ["report", "--output", "report.html"]):
        call(sys.executable, "-S", target / "bin" / "mmc-exporter", *arguments, cwd=site.folder, env=environment)
    assert max(site.scores()) == 70


@pytest.mark.full
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_run_work_in_a_fresh_environment_without_torch(tmp_path, origin):
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    package = wheel(tmp_path) if origin == "wheel" else f"git+file://{ROOT}"
    call(tmp_path / "env/bin/pip", "install", package, cwd=tmp_path)
    command = tmp_path / "env/bin/mmc-exporter"
    assert "goes on without its model on DICOM files" in call(command, "demo", "--no-serve", cwd=tmp_path)
    assert "0 new images" in call(command, "run", cwd=tmp_path / "mmc-demo")
    assert ",scored," in call(command, "export", "scores", cwd=tmp_path / "mmc-demo").splitlines()[-1]
