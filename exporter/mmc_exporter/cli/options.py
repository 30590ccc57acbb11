"""What all commands share: their options, and how they fail."""

import functools
import logging
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mmc_exporter import logs
from mmc_exporter.errors import ExporterError, describe

if TYPE_CHECKING:
    from mmc_exporter.config import Config
    from mmc_exporter.store import Store

log = logging.getLogger(__name__)

Command = Callable[..., None]


@dataclass(frozen=True)
class Site:
    """The config and the models that `--config.file` and `--model` name."""

    config_file: Path
    only: tuple[str, ...]

    @functools.cached_property
    def config(self) -> "Config":
        return self.load()

    def load(self) -> "Config":
        """The config, narrowed to the chosen models."""
        from mmc_exporter.config import load_config

        config = load_config(self.config_file)
        for name in self.only:
            if name not in config.models:
                raise ExporterError(f"--model: {self.config_file} has no {name}, only {', '.join(config.models)}.")
        chosen = {name: model for name, model in config.models.items() if name in self.only or not self.only}
        return config.model_copy(update={"models": chosen})

    @property
    def models(self) -> list[str]:
        return list(self.config.models)

    def one_model(self) -> str:
        if len(self.models) > 1:
            raise ExporterError(f"choose one model with --model: {', '.join(self.models)}.")
        return self.models[0]

    def store(self) -> "Store":
        from mmc_exporter.store import Store

        return Store.open(self.config.store)

    def moment(self, text: str | None) -> datetime | None:
        """Parse an `--as-of` value. A day means its end, and a time without a zone is the site's."""
        from mmc_exporter.domain.days import day_end

        if text is None:
            return None
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise ExporterError("--as-of: expected a day or a time, such as 2025-03-10 or 2025-03-10T14:30.") from None
        if len(text) <= len("YYYY-MM-DD"):
            return day_end(moment.date(), self.config.timezone)
        return moment if moment.tzinfo else moment.replace(tzinfo=self.config.timezone)


class _Day(click.ParamType):
    name = "day"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> date:
        try:
            day = value if isinstance(value, date) else date.fromisoformat(value)
        except ValueError:
            day = date.min
        return day if 1900 < day.year < 3000 else self.fail("expected a real day, written as YYYY-MM-DD", param, ctx)


class _NonEmptyText(click.ParamType):
    name = "text"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return " ".join(click.format_filename(value).split()) or self.fail("it must not be empty", param, ctx)


DAY, WORDS = _Day(), _NonEmptyText()

as_of_option = click.option("--as-of", metavar="TIME", help="Use only what was known then. A day means its end.")


def web_options(command: Command) -> Command:
    address = click.option(
        "--web.listen-address", "address", default="127.0.0.1:10049", metavar="HOST:PORT", help="Where to listen."
    )
    web_config = click.option(
        "--web.config.file", "web_config", type=click.Path(path_type=Path), help="TLS and basic auth settings."
    )
    return address(web_config(command))


def logged(command: Command) -> Command:
    """Adds the log options, and turns any failure into one line and a non-zero exit."""

    @click.option("--log.level", "level", type=click.Choice(list(logs.LEVELS)), default="info", help="What to log.")
    @click.option("--log.format", "style", type=click.Choice(logs.FORMATS), default="text", help="How to log it.")
    @functools.wraps(command)
    def wrapper(level: str, style: str, **options: Any) -> None:
        logs.configure(logs.LogSettings(level, style))
        # All work is safe to cut short, so Ctrl-C and a closed pipe need not wait for it.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            command(**options)
            sys.stdout.flush()
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            os._exit(128 + signal.SIGPIPE)
        except Exception as error:
            log.error("%s", describe(error))
            sys.exit(1)

    return wrapper


def with_site(command: Command) -> Command:
    """Adds `--config.file` and `--model` to what `logged` does, and passes a `Site` as the first argument."""

    @click.option(
        "--config.file", "config_file", type=click.Path(path_type=Path), default="mmc.yml", help="The configuration."
    )
    @click.option("--model", "only", metavar="NAME", multiple=True, help="Only this model. It may be repeated.")
    @logged
    @functools.wraps(command)
    def wrapper(config_file: Path, only: tuple[str, ...], **options: Any) -> None:
        command(Site(config_file, only), **options)

    return wrapper
