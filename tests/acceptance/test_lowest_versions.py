"""The dependencies that pyproject.toml declares are complete, and their lowest versions give the locked ones' results.

The slow tests use the installed command and HTTP only, once in this environment and once in a fresh one.
"""

import ast
import csv
import gzip
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import bcrypt
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from PIL import Image
from pydicom import uid

from tests.dicom_files import write_dicom
from tests.endpoint import thumbnail_endpoint, with_files
from tests.services import free_port, load_rows, wait_for
from tests.sites import COMMAND, Site, value_in
from tests.small import REFERENCE_DAYS, day, make_rows
from tests.small_models import small_vit

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
ARCHIVES = sorted((ROOT / "tests" / "stores").glob("????.tar.xz"))  # those of SQLite
DICOM_SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
LOCKED = COMMAND.parent
TOLERANCE = 0.01
DAYS, CALM_DAYS = 100, 75
LAST_DAY = str(day(DAYS - 1))
# Without the checkout on the path only the installed package can run, and without the system's zones tzdata is used.
ISOLATED = {"PYTHONPATH": "", "PYTHONTZPATH": ""}


def requirements(*extras):
    lines = [*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])]
    return {canonicalize_name(requirement.name): requirement for requirement in map(Requirement, lines)}


def lower_bound(specifiers):
    return next((Version(specifier.version) for specifier in specifiers if specifier.operator == ">="), None)


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_package_that_the_source_imports_is_declared():
    modules = {module for file in (ROOT / "exporter").rglob("*.py") for module in imported_modules(file)}
    providers, declared = packages_distributions(), requirements(*EXTRAS).keys()
    assert "numpy" in modules
    assert not {
        module
        for module in modules - sys.stdlib_module_names - {"mmc_exporter"}
        if declared.isdisjoint(map(canonicalize_name, providers.get(module, [module])))
    }


def test_every_dependency_has_a_lower_bound():
    assert not [name for name, requirement in requirements(*EXTRAS).items() if not lower_bound(requirement.specifier)]


def test_the_locked_versions_are_within_the_declared_bounds():
    """`make install` does not resolve dependencies, so pip would not notice."""
    declared = requirements(*EXTRAS)
    for pin in map(Requirement, (ROOT / "requirements.lock").read_text().splitlines()):
        if requirement := declared.get(canonicalize_name(pin.name)):
            (locked,) = pin.specifier
            assert locked.version in requirement.specifier, f"{pin} is outside {requirement}"


def call(*command):
    done = subprocess.run(command, env=os.environ | ISOLATED, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def lowest_python():
    """Old releases have no wheels for a newer Python."""
    version = lower_bound(SpecifierSet(PROJECT["requires-python"]))
    python = sys.executable if sys.version_info[:2] == version.release else shutil.which(f"python{version}")
    if python is None:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"the lowest versions need python{version} on the path")
    return python


def install_lowest(folder, wanted):
    """Make a virtualenv with the package and the lower bound of each wanted requirement, and return its bin folder."""
    bounds = {name: lower_bound(requirement.specifier) for name, requirement in wanted.items()}
    call(lowest_python(), "-m", "venv", folder)
    pip = folder / "bin" / "pip"
    pins = (f"{name}=={version}" for name, version in bounds.items())
    log = call(pip, "install", "--only-binary", ":all:", ROOT, *pins).stderr
    assert "yanked" not in log, log  # pip takes a withdrawn release only when it is pinned
    listed = json.loads(call(pip, "list", "--format", "json").stdout)
    installed = {canonicalize_name(package["name"]): Version(package["version"]) for package in listed}
    assert {name: installed.get(name) for name in bounds} == bounds
    return pip.parent


@pytest.fixture(scope="module")
def lowest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowest")
    yield install_lowest(folder, requirements())
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def lowest_with_extras(tmp_path_factory):
    """But for torch, which is borrowed from this environment: PyPI's builds bring 5 GB of CUDA with them."""
    folder = tmp_path_factory.mktemp("extras")
    programs = install_lowest(folder, {name: r for name, r in requirements(*EXTRAS).items() if name != "torch"})
    if lowest_python() == sys.executable:
        # What a .pth file names comes last on the path, so it hides none of the lowest versions.
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "locked.pth").write_text(sysconfig.get_path("platlib"))
    yield programs
    shutil.rmtree(folder)


@dataclass
class InstalledSite(Site):
    """A site that runs the command in the folder `programs`."""

    programs: Path = LOCKED

    def start(self, *arguments, **options):
        command = [self.programs / COMMAND.name, *map(str, arguments)]
        environment = os.environ | ({} if self.programs == LOCKED else ISOLATED)
        return subprocess.Popen(command, cwd=self.folder, env=environment, text=True, **options)

    def monitor(self, rows, source="parquet", store="mmc.db", **settings):
        """`source` is csv, parquet or a database's URL."""
        self.folder.mkdir()
        file = self.folder / f"rows.{source}"
        if source == "parquet":
            pq.write_table(pa.Table.from_pylist(rows), file)
        elif source == "csv":
            with file.open("w", newline="") as out:
                writer = csv.DictWriter(out, rows[0])
                writer.writeheader()
                writer.writerows(rows)
        else:
            load_rows(source, rows)
        model = {
            "source": {"url": source, "table": "mmc_images"} if "://" in source else {"file": file.name},
            "reference": {"from": day(0), "to": day(REFERENCE_DAYS - 1)},
            "draws": 3,
        }
        return self.configure(store=store, models={"m": model | settings})

    def scores(self):
        """MMC+ by point of care and day."""
        rows = self.export("scores")
        return {(row["point_of_care"], row["day"]): float(row["mmc_plus"]) for row in rows if row["mmc_plus"]}


def twins(folder, programs):
    """A site on the lowest versions, and one on the locked ones."""
    return InstalledSite(folder / "lowest", programs=programs), InstalledSite(folder / "locked")


def assert_same_export(what, site, twin):
    """Text must be equal, and numbers within the tolerance."""

    def parsed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell

    found, expected = (
        [{name: parsed(cell) for name, cell in row.items() if name != "computed_at"} for row in one.export(what)]
        for one in (site, twin)
    )
    for row, wanted in zip(found, expected, strict=True):
        assert row == pytest.approx(wanted, abs=TOLERANCE, nan_ok=True)
    return found


def drifting_rows(dimensions=0):
    calm = make_rows(CALM_DAYS, dimensions=dimensions)
    return calm + make_rows(DAYS - CALM_DAYS, start=CALM_DAYS, shifted=True, dimensions=dimensions)


@pytest.mark.full
@pytest.mark.parametrize(("source", "dimensions"), [("csv", 0), ("parquet", 16), ("postgresql", 0)])
def test_the_lowest_versions_find_explain_and_absorb_drift_as_the_locked_ones_do(
    lowest, tmp_path, request, source, dimensions
):
    site, twin = twins(tmp_path, lowest)
    for one in site, twin:
        places = [request.getfixturevalue("new_database")() for _ in range(2)] if source == "postgresql" else [source]
        one.monitor(drifting_rows(dimensions), *places)
    assert "view_position" in site.run("check").stdout
    for one in site, twin:
        one.run("run")

    latest = [row for row in assert_same_export("scores", site, twin) if not row["point_of_care"]][-1]
    assert (latest["day"], latest["drift_active"]) == (LAST_DAY, 1)
    assert assert_same_export("components", site, twin)
    assert assert_same_export("performance", site, twin)
    assert bool(assert_same_export("images", site, twin)) == bool(dimensions)
    assert site.run("export", "openmetrics", "--since", LAST_DAY, "--until", LAST_DAY).stdout.endswith("# EOF\n")

    assert "view_position" in site.run("explain").stdout
    assert len(json.loads(site.run("explain", "--json").stdout)) == 1
    site.run("report", "--output", "report.html")
    assert LAST_DAY in (site.folder / "report.html").read_text()
    assert "recomputed" in site.run("audit", "verify", "--day", LAST_DAY).stdout

    for one in site, twin:
        one.run("calibrate", "--from", day(30), "--to", LAST_DAY, "--by", "Ana", "--reason", "other patients")
        one.run("run")
    assert_same_export("scores", site, twin)
    assert site.scores()["", LAST_DAY] < latest["mmc_plus"]
    site.run("audit", "verify")


@pytest.mark.full
def test_the_lowest_versions_serve_scores_and_a_page_to_a_user_with_the_password(lowest, tmp_path):
    site, twin = (one.monitor(drifting_rows(16)) for one in twins(tmp_path, lowest))
    twin.run("run")
    users = {"prometheus": bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode()}
    (site.folder / "web.yml").write_text(yaml.safe_dump({"basic_auth_users": users}))

    with site.serve("--web.config.file", "web.yml") as exporter:

        def get(path, password="secret"):
            login = {"Authorization": "Basic " + b64encode(f"prometheus:{password}".encode()).decode()}
            with urlopen(Request(exporter.url + path, headers=login), timeout=30) as response:
                return response.read().decode()

        exporter.wait_for_log("up to date")
        expected = pytest.approx(twin.scores()["", LAST_DAY], abs=TOLERANCE)
        wait_for(lambda: value_in(get("/metrics"), "mmc_plus", scope="overall") == expected)
        assert "Emergency" in get("/")
        with pytest.raises(HTTPError, match="401"):
            get("/metrics", "wrong")
        assert exporter.stop() == 0


@pytest.mark.full
def test_the_lowest_versions_refuse_a_gzipped_file_that_is_cut_short(lowest, tmp_path):
    site = InstalledSite(tmp_path / "site", programs=lowest).monitor(drifting_rows(), "csv")
    whole = gzip.compress((site.folder / "rows.csv").read_bytes())
    (site.folder / "rows.csv.gz").write_bytes(whole[: len(whole) * 9 // 10])
    site.edit("m", source={"file": "rows.csv.gz"})
    assert "Check that it is complete" in site.run("run", status=1).stderr


@pytest.mark.full
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_the_lowest_versions_open_an_old_store_and_keep_its_scores(lowest, tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path)
    with (tmp_path / "scores.csv").open() as file:
        old = list(csv.DictReader(file))
    site = InstalledSite(tmp_path, programs=lowest)
    site.run("run")
    assert [{name: row[name] for name in old[0]} for row in site.export("scores")] == old
    assert "recomputed" in site.run("audit", "verify", "--day", old[-1]["day"]).stdout


def rows_with_files(root, files):
    """A site of plain DICOM files. After the reference, every other image is one of `files`, with its name as id."""
    rows = with_files(make_rows(REFERENCE_DAYS + 2 + len(files) // 3, per_day=6), root)
    for row, file in zip(rows[6 * REFERENCE_DAYS :: 2], files, strict=False):
        shutil.copy(file, root)
        row.update(image_id=file.name, image_path=file.name)
    return rows


def written_files(folder):
    """Kinds that pydicom's samples lack. Pillow decodes the large JPEG 2000 file, at half size."""
    pixels = np.random.default_rng(0).integers(0, 4096, (8, 8), np.uint16)
    small, large = (pixels.repeat(times, axis=0).repeat(times, axis=1) for times in (8, 256))
    write_dicom(folder / "large.dcm", large, BitsStored=12, TransferSyntaxUID=uid.JPEG2000Lossless)
    # GDCM takes plain JPEG 2000, so only this syntax reaches pylibjpeg-openjpeg, which cannot write its codestream.
    relabelled = pydicom.dcmread(write_dicom(folder / "ht.dcm", small, TransferSyntaxUID=uid.JPEG2000Lossless))
    relabelled.file_meta.TransferSyntaxUID = uid.HTJ2KLossless
    relabelled.save_as(folder / "ht.dcm")
    Image.fromarray(small).save(folder / "wide.png")
    Image.fromarray((small >> 4).astype(np.uint8)).save(folder / "narrow.jpg")
    return sorted(folder.iterdir())


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:Expected explicit VR")  # some samples are faulty on purpose
def test_the_lowest_decoders_read_every_file_as_the_locked_ones_do(lowest, tmp_path):
    files = [*sorted(DICOM_SAMPLES.glob("*.dcm")), *written_files(tmp_path / "written")]
    rows = rows_with_files(tmp_path / "pacs", files)
    site, twin = twins(tmp_path, lowest)
    with thumbnail_endpoint() as endpoint:
        for one in site, twin:
            one.monitor(rows, images={"root": str(tmp_path / "pacs"), "encoder": endpoint.url}).run("run")

    judged = {row["image_id"] for row in assert_same_export("images", site, twin) if not row["reason"]}
    dicom = (file for file in files if file.name in judged and file.suffix == ".dcm")
    syntaxes = {pydicom.dcmread(file, force=True).file_meta.get("TransferSyntaxUID") for file in dicom}
    assert {"large.dcm", "wide.png", "narrow.jpg"} <= judged
    assert syntaxes >= {
        *(uid.JPEGBaseline8Bit, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless),
        *(uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian),
    }
    assert assert_same_export("scores", site, twin)


@pytest.mark.full
def test_the_lowest_jpeg12_extra_reads_12_bit_lossy_jpeg(lowest_with_extras, tmp_path):
    rows = rows_with_files(tmp_path / "pacs", [DICOM_SAMPLES / "JPGExtended.dcm"])
    site, _ = twins(tmp_path, lowest_with_extras)
    with thumbnail_endpoint() as endpoint:
        site.monitor(rows, images={"root": str(tmp_path / "pacs"), "encoder": endpoint.url}).run("run")
    assert [row["reason"] for row in site.export("images") if row["image_id"] == "JPGExtended.dcm"] == [""]


@pytest.mark.full
def test_the_lowest_transformers_embeds_images_as_the_locked_one_does(lowest_with_extras, tmp_path):
    if lowest_python() != sys.executable:
        pytest.skip("this environment's torch is built for another Python")
    rows = rows_with_files(tmp_path / "pacs", [])
    images = {"root": str(tmp_path / "pacs"), "encoder": str(small_vit(tmp_path / "vit"))}
    site, twin = twins(tmp_path, lowest_with_extras)
    for one in site, twin:
        one.monitor(rows, images=images).run("run")
    assert assert_same_export("images", site, twin)
    assert site.scores() == pytest.approx(twin.scores(), abs=TOLERANCE)


@contextmanager
def dask_cluster(programs, folder):
    """The address of a scheduler with one worker, both on loopback."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as cleanup:
        for arguments in ["scheduler", "--port", str(port)], ["worker", address, "--nthreads", "1", "--no-nanny"]:
            command = [programs / "dask", *arguments, *loopback]
            process = cleanup.enter_context(subprocess.Popen(command, cwd=folder, env=os.environ | ISOLATED))
            cleanup.callback(process.kill)
        yield address


@pytest.mark.full
def test_the_lowest_dask_gives_the_scores_of_a_local_pass(lowest_with_extras, tmp_path):
    site, twin = (one.monitor(drifting_rows(16)) for one in twins(tmp_path, lowest_with_extras))
    twin.run("run")
    with dask_cluster(lowest_with_extras, tmp_path) as address:
        site.edit(dask_scheduler=address).run("run")
    assert assert_same_export("scores", site, twin)
