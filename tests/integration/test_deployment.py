"""All around the Compose stack that can be checked without a Docker engine."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest
import yaml

from mmc_exporter.cli import main
from mmc_exporter.config import DatabaseUrl, load_config
from mmc_exporter.store import Store
from tests.monitoring import ALERTING, ROOT
from tests.services import Postgres, execute
from tests.sites import COMMAND

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def read(pattern):
    return "\n".join(path.read_text() for path in sorted(ROOT.glob(pattern)) if path.is_file())


def mounts(service):
    return {target: source for source, target, *_ in (volume.split(":") for volume in SERVICES[service]["volumes"])}


def flags(service):
    return dict(flag.split("=", 1) for flag in SERVICES[service]["command"])


def on_host(service, path):
    """The repository's file that a container sees at this path."""
    (found,) = (
        ROOT / source / Path(path).relative_to(target)
        for target, source in mounts(service).items()
        if source.startswith("./") and Path(path).is_relative_to(target)
    )
    return found


def address(service):
    return f"{service}:{SERVICES[service]['ports'][0].split(':')[2]}"


def options_of(arguments):
    name, *rest = arguments
    return main.commands[name].make_context(name, rest).params


@pytest.fixture
def checkout(tmp_path):
    """What `make up` has in hand when it calls Compose."""
    shutil.copy(ROOT / "docker-compose.yml", tmp_path)
    subprocess.run([ROOT / "deploy/make-secrets.sh"], cwd=tmp_path, check=True, umask=0o077)
    return tmp_path


def compose_config(folder, *arguments):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    done = subprocess.run([*program, "config", *arguments], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return yaml.safe_load(done.stdout)


def test_compose_starts_the_demo_and_one_change_gives_a_real_site_its_own_volumes(checkout):
    compose_config(checkout, "-q")
    demo = compose_config(checkout)
    example = (ROOT / ".env.example").read_text()
    (checkout / ".env").write_text(example.replace("MMC_COMMAND=demo", "MMC_COMMAND=serve"))
    site = compose_config(checkout)

    assert demo["services"]["exporter"]["command"][0] == "demo"
    assert options_of(demo["services"]["exporter"]["command"])["address"] == ":10049"
    config_file = Path(re.findall(r"WORKDIR (.+)", DOCKERFILE)[-1]) / options_of(
        site["services"]["exporter"]["command"]
    ).get("config_file")
    assert load_config(on_host("exporter", config_file)).store.url.host == "postgres"
    assert len({volume["name"] for stack in (demo, site) for volume in stack["volumes"].values()}) == 2 * len(SERVICES)
    assert set(re.findall(r"\$\{(\w+)", read("docker-compose.yml"))) == set(re.findall(r"^(\w+)=", example, re.M))


def test_every_service_is_pinned_checked_and_on_loopback():
    assert set(SERVICES) == {"postgres", "exporter", "prometheus", "alertmanager", "grafana"}
    images = [service["image"] for service in SERVICES.values() if "image" in service]
    for image in images + re.findall(r"^FROM (\S+)", DOCKERFILE, re.M):
        assert re.search(r":v?\d+\.\d+", image)
    for name, service in SERVICES.items():
        check = " ".join(service["healthcheck"]["test"]) if "image" in service else DOCKERFILE.split("HEALTHCHECK")[1]
        for port in service.get("ports", ()):
            host, _, inside = port.split(":")
            assert host == "127.0.0.1"
            assert inside in check.splitlines()[0]
        assert name in mounts(name).values()
        assert all((ROOT / source).exists() for source in mounts(name).values() if source != name)
        assert all(key.endswith("_FILE") for key in service.get("environment", ()) if "PASSWORD" in key)
    assert int(re.search(r"^USER (\d+)", DOCKERFILE, re.M)[1]) > 0
    for cache in ("NUMBA_CACHE_DIR", "HF_HOME"):
        assert mounts("exporter")[str(Path(re.search(rf"{cache}=(\S+)", DOCKERFILE)[1]).parent)] == "exporter"


def test_paths_addresses_and_uids_agree_across_the_files():
    prometheus = yaml.safe_load(on_host("prometheus", flags("prometheus")["--config.file"]).read_text())
    (job,) = prometheus["scrape_configs"]
    assert (job["job_name"], job["static_configs"][0]["targets"]) == ("mmc-exporter", [address("exporter")])
    assert prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] == [address("alertmanager")]
    assert flags("prometheus")["--storage.tsdb.retention.time"] == "5y"
    assert mounts("prometheus")[flags("prometheus")["--storage.tsdb.path"]] == "prometheus"
    assert (on_host("prometheus", flags("prometheus")["--web.user-assets"]) / "mmc-runbooks.html").is_file()
    assert on_host("alertmanager", flags("alertmanager")["--config.file"]) == ALERTING / "alertmanager.yml"
    assert mounts("alertmanager")[flags("alertmanager")["--storage.path"]] == "alertmanager"
    assert f"http://localhost:{SERVICES['grafana']['ports'][0].split(':')[1]}" in read("alerting/templates/*")

    sources = {one["uid"]: one for one in yaml.safe_load(read("grafana/provisioning/datasources/*"))["datasources"]}
    assert {uid: one["url"] for uid, one in sources.items()} == {
        "mmc-prometheus": f"http://{address('prometheus')}",
        "mmc-store": "postgres:5432",
    }
    assert (sources["mmc-store"]["user"], sources["mmc-store"]["jsonData"]["database"]) == ("mmc_dashboards", "mmc")
    (provider,) = yaml.safe_load(read("grafana/provisioning/dashboards/*"))["providers"]
    files = list(on_host("grafana", provider["options"]["path"]).glob("*.json"))
    assert on_host("grafana", SERVICES["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]) in files
    dashboards = {dashboard["uid"]: dashboard for dashboard in (json.loads(path.read_text()) for path in files)}
    for dashboard in dashboards.values():
        variables = {variable["name"]: variable for variable in dashboard["templating"]["list"]}
        assert "model" in variables
        defaults = {one["current"]["value"] for one in variables.values() if one["type"] == "datasource"}
        assert defaults and defaults <= set(sources)
    linked = {
        uid
        for line in re.findall(r"dashboard: .+", read("alerting/rules/*"))
        for uid in re.findall(r"mmc-[\w-]+", line)
    }
    assert linked and linked <= set(dashboards)


@pytest.mark.parametrize(
    ("service", "files"),
    [
        ("postgres", "deploy/postgres/*"),
        ("exporter", "deploy/mmc.yml"),
        ("alertmanager", "alerting/alertmanager.yml"),
        ("grafana", "grafana/provisioning/*/*"),
    ],
)
def test_a_service_gets_exactly_the_secrets_that_it_reads(service, files):
    wanted = re.findall(r"/run/secrets/(\w+)", read(files) + json.dumps(SERVICES[service]))
    assert set(wanted) == set(SERVICES[service]["secrets"])


def test_secrets_are_random_private_and_never_replaced(checkout):
    def values():
        return {name: (checkout / secret["file"]).read_text() for name, secret in COMPOSE["secrets"].items()}

    first = values()
    made = [value for name, value in first.items() if name not in ("smtp_password", "pagerduty_key")]
    assert len(set(made)) == len(made) and min(map(len, made)) >= 48
    assert (checkout / "secrets").stat().st_mode & 0o777 == 0o700
    assert {path.stat().st_mode & 0o777 for path in (checkout / "secrets").iterdir()} == {0o644}
    subprocess.run([ROOT / "deploy/make-secrets.sh"], cwd=checkout, check=True)
    assert values() == first
    assert "/secrets/" in read(".gitignore").split()


def test_the_init_script_lets_the_exporter_write_and_grafana_see_only_the_views(checkout):
    server, secrets = Postgres(), checkout / "secrets"  # its own, since roles belong to a whole server
    try:
        server.start()
        script = read("deploy/postgres/*").replace("/run/secrets", str(secrets))
        psql = [server.programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", server.url()]
        subprocess.run(psql, input=script, text=True, check=True)

        def url(role, password):
            return f"postgresql://{role}:{(secrets / password).read_text()}@127.0.0.1:{server.port}/mmc"

        Store.create(DatabaseUrl(url("mmc", "store_password")))
        reader = url("mmc_dashboards", "dashboards_password")
        visible = execute(reader, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'")
        assert visible and all(name.startswith("history_") for (name,) in visible)
        assert execute(reader, "SELECT count(*) FROM history_scores") == [(0,)]
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            execute(reader, "SELECT image_path FROM files")

        # The container's entry point, with this server in the place of the host `postgres`.
        pgpass = secrets / "pgpass"
        pgpass.write_text(pgpass.read_text().replace("postgres:5432", f"127.0.0.1:{server.port}"))
        config = read("deploy/mmc.yml").replace("@postgres/", f"@127.0.0.1:{server.port}/")
        (checkout / "mmc.yml").write_text(config.replace("mirror.invalid", f"127.0.0.1:{server.port}"))
        entry = [
            word.replace("$$", "$").replace("/run/secrets", str(secrets)) for word in SERVICES["exporter"]["entrypoint"]
        ]
        environment = {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}", "PGPASSFILE": str(checkout / "private")}
        subprocess.run(
            [*entry, "audit", "note", "--by", "IT", "--text", "hi"], cwd=checkout, env=environment, check=True
        )
        assert execute(reader, "SELECT count(*) FROM history_events") == [(1,)]
    finally:
        server.remove()


def test_the_systemd_unit_is_valid_and_its_caches_are_writable(tmp_path):
    text = read("deploy/systemd/*.service")
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read_string(text)
    program, *arguments = shlex.split(unit["Service"]["ExecStart"])
    assert options_of(arguments)["address"] == "127.0.0.1:10049"
    for cache in ("NUMBA_CACHE_DIR", "HF_HOME"):
        assert f"{cache}=/var/lib/{unit['Service']['StateDirectory']}/" in text
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    copy = tmp_path / "mmc-exporter.service"
    copy.write_text(text.replace(program, str(COMMAND)))
    done = subprocess.run(["systemd-analyze", "verify", copy], capture_output=True, text=True)
    assert done.returncode == 0 and copy.name not in done.stderr, done.stderr


def test_the_service_monitor_finds_the_exporters_port_under_the_job_that_the_rules_expect():
    service, deployment = yaml.safe_load_all(read("deploy/kubernetes/exporter.yml"))
    monitor = yaml.safe_load(read("deploy/kubernetes/service-monitor.yml"))["spec"]
    pod = deployment["spec"]["template"]
    (container,), (port,) = pod["spec"]["containers"], service["spec"]["ports"]
    assert re.fullmatch(re.search(r'up\{job=~"(.+?)"', read("alerting/rules/*"))[1], service["metadata"]["name"])
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["endpoints"][0]["port"] == port["name"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    (opened,) = container["ports"]
    assert opened["name"] == port["targetPort"]
    assert options_of(container["args"])["address"] == f":{opened['containerPort']}"
