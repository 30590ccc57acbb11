"""Writes the files that are made from the rules and the runbooks: `python -m alerting.build`."""

import re
import textwrap
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[1]

PROMETHEUS_RULE = """\
# Made from alerting/rules/{name}.yml by `python -m alerting.build`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mmc-exporter-{name}
  labels: {{app.kubernetes.io/name: mmc-exporter}}
spec:
{rules}"""

PAGE = """\
<!DOCTYPE html>
<!-- Made from docs/runbooks.md by `python -m alerting.build`. -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>mmc-exporter runbooks</title>
<style>
body {{ font: 17px/1.5 system-ui, sans-serif; max-width: 44em; margin: auto; padding: 1em 1em 80vh }}
h2 {{ border-top: 1px solid #888; padding-top: 1em; overflow-wrap: anywhere }}
pre {{ white-space: pre-wrap }}
li {{ margin: .4em 0 }}
</style>
{body}</html>
"""


def made_files() -> dict[Path, str]:
    body = MarkdownIt().render((ROOT / "docs/runbooks.md").read_text("utf-8"))
    body = re.sub(
        r"<h2>(.+)</h2>", lambda match: f'<h2 id="{match[1].lower().replace(" ", "-")}">{match[1]}</h2>', body
    )
    objects = [
        PROMETHEUS_RULE.format(name=path.stem, rules=textwrap.indent(path.read_text("utf-8"), "  "))
        for path in sorted((ROOT / "alerting/rules").glob("*.yml"))
    ]
    return {
        ROOT / "alerting/web/mmc-runbooks.html": PAGE.format(body=body),  # Prometheus serves this one
        ROOT / "exporter/mmc_exporter/serve/pages/runbooks.html": PAGE.format(body=body),  # and the exporter this
        ROOT / "deploy/kubernetes/prometheus-rule.yml": "---\n".join(objects),
    }


if __name__ == "__main__":
    for path, text in made_files().items():
        path.write_text(text, "utf-8")
