"""A site as its operator sees it: a config file and the installed command."""

import csv
import io
import logging
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import urlopen

import yaml
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from mmc_exporter.cli import main
from mmc_exporter.config import load_config
from tests.services import free_port, wait_for

COMMAND = Path(sys.executable).with_name("mmc-exporter")


@dataclass
class Site:
    folder: Path
    environment: dict = field(default_factory=dict)

    @property
    def config_file(self):
        return self.folder / "mmc.yml"

    @property
    def config(self):
        return load_config(self.config_file)

    def configure(self, **settings):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file.write_text(yaml.safe_dump({"timezone": "America/New_York", **settings}, sort_keys=False))
        return self

    def edit(self, model=None, **changes):
        """Change top-level settings, or one model's."""
        settings = yaml.safe_load(self.config_file.read_text())
        (settings["models"][model] if model else settings).update(changes)
        return self.configure(**settings)

    def start(self, *arguments, **options):
        command = [COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | self.environment, text=True, **options)

    def run(self, *arguments, status=0):
        process = self.start(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, err = process.communicate()
        assert status is None or process.returncode == status, out + err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def command(self, *arguments, status=0):
        """What a command prints, to either stream, when it runs in the test's own process."""
        interrupt = signal.getsignal(signal.SIGINT)
        result = CliRunner().invoke(main, [*map(str, arguments), "--config.file", str(self.config_file)])
        signal.signal(signal.SIGINT, interrupt)
        logging.getLogger("mmc_exporter").handlers.clear()
        assert result.exit_code == status, result.output
        return result.output

    def export(self, what, *arguments):
        return list(csv.DictReader(io.StringIO(self.run("export", what, *arguments).stdout)))

    @contextmanager
    def serve(self, *arguments, port=None, command="serve"):
        address = f"127.0.0.1:{port or free_port()}"
        log = self.folder / f"serve-{address.split(':')[1]}.log"
        with log.open("w") as output:
            process = self.start(command, "--web.listen-address", address, *arguments, stdout=output, stderr=output)
        server = Exporter(f"http://{address}", process, log)
        try:
            wait_for(lambda: process.poll() is not None or "serving on" in log.read_text(), 90)
            assert process.poll() is None, log.read_text()
            yield server
        finally:
            server.stop()


@dataclass
class Exporter:
    url: str
    process: subprocess.Popen
    log: Path

    def get(self, path):
        with urlopen(self.url + path, timeout=30) as response:
            return response.read().decode()

    def value(self, name, **labels):
        return value_in(self.get("/metrics"), name, **labels)

    def wait_for_log(self, text, times=1):
        wait_for(lambda: self.log.read_text().count(text) >= times, 120)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)


def value_in(exposition, name, **labels):
    """The value of the one series with this name and at least these labels, or None."""
    lines = "".join(line + "\n" for line in exposition.splitlines() if line.startswith((name + "{", name + " ")))
    found = [
        sample.value
        for family in text_string_to_metric_families(lines)
        for sample in family.samples
        if labels.items() <= sample.labels.items()
    ]
    assert len(found) <= 1, f"{len(found)} series of {name} match {labels}"
    return found[0] if found else None
