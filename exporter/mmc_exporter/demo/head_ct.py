"""A triage model for head CTs that starts to miss bleeds, while its patients and scanners stay the same.

Only the radiologists' reports show it.
"""

from datetime import date, datetime, time, timedelta
from random import Random
from typing import Any

import pyarrow as pa

from mmc_exporter.demo.head_ct_reports import write_report

HEAD_CT_DAYS, HEAD_CT_REFERENCE_DAYS, FAILS_FROM_DAY = 120, 60, 80
SCANS_PER_DAY = 20, 30
PREVALENCE, SPECIFICITY = 0.12, 0.96
SENSITIVITY, FAILED_SENSITIVITY = 0.93, 0.55

_SCANNERS = (("Aldermoor", "Helix 64", 120.0), ("Brennick", "CT-Nova", 100.0))


def simulate_head_cts(first_day: date, days: int, seed: int = 0) -> pa.Table:
    """The source's rows. A day's rows depend only on the seed and its index, but its reports come late."""
    rows = []
    for index in range(days):
        random, midnight = Random(f"{seed}/{index}"), datetime.combine(first_day + timedelta(index), time())
        seconds = sorted(random.sample(range(1, 86400), random.randint(*SCANS_PER_DAY)))
        for number, second in enumerate(seconds):
            row = _scan(random, midnight + timedelta(seconds=second), has_failed=index >= FAILS_FROM_DAY)
            if index + random.choice((0, 1, 1, 2, 3)) >= days:
                row["report_text"] = None
            rows.append({"image_id": f"2.999.{seed}.7.{index}.{number}", **row})
    return pa.Table.from_pylist(rows)


def _scan(random: Random, acquired_at: datetime, *, has_failed: bool) -> dict[str, Any]:
    age, has_bleed = round(random.triangular(18, 98, 74)), random.random() < PREVALENCE
    maker, scanner, kvp = _SCANNERS[random.random() < 0.35]
    chance_of_yes = (FAILED_SENSITIVITY if has_failed else SENSITIVITY) if has_bleed else 1 - SPECIFICITY
    return {
        "acquired_at": acquired_at,
        "result_at": acquired_at + timedelta(seconds=round(random.lognormvariate(5.3, 0.4))),
        "modality": "CT",
        "manufacturer": maker,
        "manufacturer_model_name": scanner,
        "kvp": kvp,
        "patient_sex": random.choice("FM"),
        "patient_age": float(age),
        "pred_intracranial_haemorrhage": random.random() < chance_of_yes,
        "report_text": write_report(random, has_bleed=has_bleed),
    }
