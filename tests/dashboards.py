"""The committed dashboards, with their variables filled in as Grafana's source does it, and backfilling."""

import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

GRAFANA = Path(__file__).resolve().parents[1] / "grafana"
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((GRAFANA / "dashboards").glob("*.json"))}
HOUR, DAY = 3600, 86400
MULTI = [entry["name"] for entry in BOARDS["mmc-point-of-care"]["templating"]["list"] if entry.get("multi")]


def panels(uid):
    return [panel for panel in BOARDS[uid]["panels"] if panel["type"] != "row"]


def target(uid, title, index=0, nth=0):
    found = [panel for panel in panels(uid) if panel["title"] == title][nth]["targets"][index]
    return found.get("expr") or found["rawSql"]


def annotation(uid, name):
    (found,) = [entry["target"] for entry in BOARDS[uid]["annotations"]["list"] if entry["name"] == name]
    return found.get("expr") or found["rawSql"]


def variables(uid):
    return {entry["name"]: entry["query"] for entry in BOARDS[uid]["templating"]["list"] if entry["type"] == "query"}


def promql(query, step=HOUR, *, toggle=True, **values):
    """Any format but `regex` and the default one of a `multi` variable is left as it is, and so fails the query.

    `toggle` is Grafana's prometheusSpecialCharsInLabelValues, which Compose turns on.
    """

    def escaped(match):
        if match[1]:
            return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", values[match[1]])
        pattern = re.sub(r"""[\\$^*{}[\]+?.()|'"]""" if toggle else r"[\\$^*{}[\]+?.()|]", r"\\\g<0>", values[match[2]])
        return re.sub(r'[\\"]' if toggle else r"\\", r"\\\g<0>", pattern)

    return re.sub(rf"\$\{{(\w+):regex\}}|\$({'|'.join(MULTI)})\b", escaped, query.replace("$__interval", f"{step}s"))


def sql(query, start, end, **values):
    first, last = (datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") for moment in (start, end))
    query = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN '{first}' AND '{last}'", query)
    return re.sub(r"\$(\w+)", lambda match: values[match[1]].replace("'", "''"), query)


def label_values(prometheus, query, **values):
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", promql(query, **values)).groups()
    return prometheus.api(f"label/{label}/values", **{"match[]": selector})


def backfill(site, folder, *arguments):
    """Writes blocks where `tests.monitoring.prometheus(folder)` finds them, and returns the exported file."""
    path = folder / "history.om"
    with path.open("w") as output:
        assert site.start("export", "openmetrics", *arguments, stdout=output).wait() == 0
    command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=744h"]
    subprocess.run([*command, path, folder / "data"], check=True, stdout=subprocess.DEVNULL)
    return path
