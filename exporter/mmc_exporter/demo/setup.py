"""The demo's files: a mirror and a config like any site's, kept up to yesterday."""

import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import yaml

from mmc_exporter.config import Config, DatabaseUrl, ImagesConfig, load_config
from mmc_exporter.demo import HEAD_CT_MODEL, IMAGE_MODEL, MAIN_MODEL
from mmc_exporter.domain.days import DAY, last_ended_day
from mmc_exporter.errors import ExporterError, describe
from mmc_exporter.store import Store, calibrations

log = logging.getLogger(__name__)

ZONE = ZoneInfo("America/New_York")
URL_VARIABLE = "MMC_DEMO_URL"
HEADER = "# Written by `mmc-exporter demo`, which rewrites it at each start.\n"


class Demo:
    """Simulates the demo's data and config in a folder, and scores or serves them.

    A second start keeps the first one's dates and scores, and adds the days that have passed since.
    """

    def __init__(self, folder: Path, url: str | None, scale: Literal["small", "paper"], models: Sequence[str]) -> None:
        self._folder, self._scale = folder, scale
        self._config_file = folder / "mmc.yml"
        if self._config_file.exists() and not self._config_file.read_bytes().startswith(HEADER.encode()):
            raise ExporterError(f"{self._config_file} is not the demo's own. Choose another --folder.")
        try:
            self._url = DatabaseUrl(url) if url else None
        except ValueError as error:
            raise ExporterError(f"--url: {error}.") from None
        if self._url and self._url.is_sqlite:
            raise ExporterError("--url: expected a URL such as postgresql://user@host/database.")
        if url:
            os.environ[URL_VARIABLE] = url  # so that its password stays out of the config file
        folder.mkdir(parents=True, exist_ok=True)
        self._store = self._url or DatabaseUrl(f"{scale}.db", folder)
        self._models: dict[str, dict[str, Any]] = {}
        self._simulated_through: dict[str, date] = {}
        self._simulating = threading.Lock()
        without_files = [model for model in (MAIN_MODEL, HEAD_CT_MODEL) if model in models]
        self._simulate(*without_files or [IMAGE_MODEL])
        self._adds_image_model = bool(without_files) and IMAGE_MODEL in models

    def score(self) -> bool:
        from mmc_exporter.pipeline.catch_up import catch_up_all

        if self._adds_image_model:
            self._add_image_model()
        return catch_up_all(self._config())

    def serve(self, address: str, web_config: Path | None) -> None:
        from mmc_exporter.serve.service import Service

        service = Service(self._config)

        def add_image_model() -> None:
            if self._add_image_model():
                service.reload()

        if self._adds_image_model:
            # Fetching the weights must not hold up the first scores.
            threading.Thread(target=add_image_model, daemon=True).start()
        log.info("scoring takes a minute or two; then try: mmc-exporter explain --config.file %s", self._config_file)
        service.run(address, web_config, before_pass=lambda: self._simulate(*self._models))

    def _config(self) -> Config:
        return load_config(self._config_file)

    def _add_image_model(self) -> bool:
        from mmc_exporter.encoders.selection import identify

        try:
            identify(ImagesConfig(root=self._folder))
            self._simulate(IMAGE_MODEL)
        except Exception as error:
            log.warning("the demo goes on without its model on DICOM files: %s", describe(error))
            return False
        return True

    def _simulate(self, *models: str) -> None:
        yesterday = last_ended_day(datetime.now(UTC), ZONE, 0)
        simulators = {
            MAIN_MODEL: self._simulate_hospital,
            HEAD_CT_MODEL: self._simulate_head_cts,
            IMAGE_MODEL: self._simulate_radiographs,
        }
        with self._simulating:
            for model in models:
                if self._simulated_through.get(model) != yesterday:
                    self._models[model] = simulators[model](yesterday)
                    self._simulated_through[model] = yesterday
                    store = f"${{{URL_VARIABLE}}}" if self._url else f"{self._scale}.db"
                    settings = {"timezone": str(ZONE), "store": store, "models": self._models}
                    self._config_file.write_text(HEADER + yaml.safe_dump(settings, sort_keys=False))

    def _simulate_hospital(self, yesterday: date) -> dict[str, Any]:
        from mmc_exporter.demo.hospital import REFERENCE_DAYS, demo_site, simulate

        site = demo_site(self._scale, yesterday)
        first = self._first_day(MAIN_MODEL) or site.first_day
        days = (yesterday - first).days + 1
        counts = site.images_by_day + site.images_by_day[-7:] * days
        site = replace(site, first_day=first, days=days, images_by_day=counts[:days])
        log.info("simulating a hospital, %s to %s", first, yesterday)
        return {
            "source": self._write_source(simulate(site), "demo_chest_xray"),
            "reference": {"from": first, "to": first + (REFERENCE_DAYS - 1) * DAY},
            "operating_points": {"pneumothorax": 0.1},
        }

    def _simulate_head_cts(self, yesterday: date) -> dict[str, Any]:
        from mmc_exporter.demo.head_ct import HEAD_CT_DAYS, HEAD_CT_REFERENCE_DAYS, simulate_head_cts

        first = self._first_day(HEAD_CT_MODEL) or yesterday - (HEAD_CT_DAYS - 1) * DAY
        return {
            "source": self._write_source([simulate_head_cts(first, (yesterday - first).days + 1)], "demo_head_ct"),
            "reference": {"from": first, "to": first + (HEAD_CT_REFERENCE_DAYS - 1) * DAY},
            "reports": {},
        }

    def _simulate_radiographs(self, yesterday: date) -> dict[str, Any]:
        from mmc_exporter.demo.radiographs import IMAGE_DAYS, IMAGE_REFERENCE_DAYS, write_radiographs

        first = self._first_day(IMAGE_MODEL) or yesterday - (IMAGE_DAYS - 1) * DAY
        rows = write_radiographs(self._folder / "dicom", yesterday, seed=0, days=(yesterday - first).days + 1)
        return {
            "source": self._write_source([rows], "demo_effusion_dicom"),
            "reference": {"from": first, "to": first + (IMAGE_REFERENCE_DAYS - 1) * DAY},
            "images": {"root": "dicom"},
        }

    def _first_day(self, model: str) -> date | None:
        store = Store.open_if_there(self._store)
        if store is None:
            return None
        with store.read() as connection:
            history = calibrations.load(connection, model)
        return history[0].reference_from if history else None

    def _write_source(self, tables: Any, name: str) -> dict[str, str]:
        from mmc_exporter.demo.mirror import load_postgres, write_parquet

        if self._url:
            load_postgres(tables, self._url.url, name)
            return {"url": f"${{{URL_VARIABLE}}}", "table": name}
        write_parquet(tables, self._folder / f"{name}.parquet")
        return {"file": f"{name}.parquet"}
