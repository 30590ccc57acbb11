"""A small site whose model has an output of every kind, and whose labels come at different times."""

from datetime import datetime, timedelta

import numpy as np

from tests.small import SmallSite, make_rows

DAYS, FAILS_FROM, LATE_DAYS = 150, 110, 60
REPORTS = ("The lungs are clear. No pleural effusion.", "There is a small left pleural effusion.")
OUTPUTS = {
    "density": {"type": "class", "values": list("ABCD"), "ordered": True},
    "bone_age": {"type": "number", "unit": "months"},
}


def mixed_rows(days, per_day=10):
    """From day 110 the flag `ich` misses most cases. The score's reports and the number's labels are 60 days late."""
    random, rows = np.random.default_rng(0), []
    for number, row in enumerate(make_rows(days, per_day)):
        index, bleeds = number // per_day, random.random() < 0.3
        density, age = random.integers(4), random.integers(24, 200)
        answered = datetime.fromisoformat(row["acquired_at"]) + timedelta(seconds=int(random.integers(590, 610)))
        found = random.random() < (0.9 if index < FAILS_FROM else 0.3)
        waits = index >= days - LATE_DAYS
        rows.append(
            {name: row[name] for name in ("image_id", "acquired_at", "point_of_care", "pred_effusion")}
            | {
                "result_at": str(answered),
                "model_version": "1",
                "report_text": None if waits else REPORTS[row["label_effusion"]],
                "pred_ich": int(found if bleeds else random.random() < 0.05),
                "label_ich": int(bleeds),
                "pred_density": "ABCD"[np.clip(density + random.choice([-1, 0, 1], p=[0.1, 0.8, 0.1]), 0, 3)],
                "label_density": "ABCD"[density],
                "pred_bone_age": round(age + random.normal(2, 7), 1),
                "label_bone_age": None if waits else int(age),
            }
        )
    return rows


def mixed_site(folder, store="mmc.db"):
    """It has had two passes, two days apart, and so has seen late labels arrive."""
    settings = {"outputs": OUTPUTS, "reports": {}, "targets": {"bone_age": {"mae": 9}}}
    site = SmallSite(folder, mixed_rows(DAYS - 2), store, draws=2, **settings).catch_up(DAYS - 2)
    site.write(mixed_rows(DAYS))
    return site.catch_up(DAYS)
