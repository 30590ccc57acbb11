"""What `check` says of outputs that the config should declare, or declare otherwise."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from mmc_exporter.config import ModelConfig
from mmc_exporter.domain.outputs import Output
from mmc_exporter.inputs.tables.undeclared import Declaration


def declaration_lines(name: str, model: ModelConfig, wanted: Sequence[Declaration]) -> Iterator[str]:
    """Why each output needs an entry, and then the model's whole `outputs`, ready to paste."""
    for declaration in wanted:
        output = declaration.output
        if model.output(output.finding).kind == "class":
            yield f"  {output.column} or its labels have classes that `outputs` lacks, so those cannot be read."
        else:
            kind = "score of 0 to 100" if output.kind == "score" else output.kind
            yield f"  {output.column} looks like a {kind}, which `outputs` does not declare."
        yield from (f"    {doubt}" for doubt in declaration.doubts)
        if not output.is_yes_or_no and output.finding in model.operating_points:
            yield f"    A {output.kind} has no operating point, so remove that."
    place = f"in place of its `outputs`, to models.{name}" if model.outputs else f"to models.{name}"
    yield f"  Add these lines, {place}, and run `mmc-exporter calibrate` if it has a calibration:"
    yield "    outputs:"
    outputs = {finding: model.output(finding) for finding in model.outputs}
    for finding, output in (outputs | {new.output.finding: new.output for new in wanted}).items():
        yield f"      {_as_yaml({finding: _entry(output)})[1:-1]}"


def _as_yaml(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf).strip()


def _entry(output: Output) -> dict[str, Any]:
    entry = {
        "type": output.kind,
        "range": [int(end) if float(end).is_integer() else end for end in output.range or ()],
        "values": [int(value) if value.isdecimal() and value == str(int(value)) else value for value in output.values],
        "ordered": output.ordered,
        "unit": output.unit,
    }
    return {key: value for key, value in entry.items() if value}
