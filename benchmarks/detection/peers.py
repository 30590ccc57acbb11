"""Runs in the peers' own virtualenv. For each line that names a site, judges the Parquet files in its folder."""

import json
import os
import sys
import warnings
from contextlib import redirect_stdout
from functools import cache

# Both read these as they load, and would otherwise report their use.
os.environ |= {"DO_NOT_TRACK": "1", "ITERATIVE_DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}

import nannyml
import pandas as pd
from evidently import Report
from evidently.metrics import DriftedColumnsCount


def read(name: str) -> pd.DataFrame:
    return pd.read_parquet(f"{name}.parquet")


def evidently() -> dict[str, bool]:
    """The verdict of `DataDriftPreset`, without its slow charts."""
    window = read("window").dropna(axis=1, how="all")  # it refuses an empty column
    result = Report([DriftedColumnsCount()]).run(window, read("reference")[window.columns]).dict()
    drifted = result["metrics"][0]["value"]
    return {"Evidently, dataset": drifted["share"] >= 0.5, "Evidently, any column": drifted["count"] > 0}


@cache
def fitted(site: str) -> dict[str, object]:
    """By default it cuts the reference into ten chunks. The newest rows make one more chunk of that size."""
    reference = read("reference")
    settings = {"column_names": list(reference.columns), "chunk_size": len(reference) // 10}
    return {
        "NannyML, any column": nannyml.UnivariateDriftCalculator(**settings).fit(reference),
        "NannyML, reconstruction": nannyml.DataReconstructionDriftCalculator(**settings).fit(reference),
    }


def nanny(site: str) -> dict[str, bool]:
    found = {}
    for name, calculator in fitted(site).items():
        newest = calculator.calculate(read("chunk")).to_df().iloc[-1]
        found[name] = any(value for column, value in newest.items() if column[-1] == "alert")
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            alarms = evidently() | nanny(line)
        print(json.dumps({name: bool(alarm) for name, alarm in alarms.items()}), flush=True)
