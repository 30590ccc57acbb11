"""A small site whose model has an output of every kind, and whose labels come at different times."""

from datetime import datetime, timedelta

import numpy as np

from tests.small import SmallSite, make_rows

DAYS, FAILS_FROM, LATE_DAYS = 150, 110, 60
OUTPUTS = {
    "density": {"type": "class", "values": list("ABCD"), "ordered": True},
    "bone_age": {"type": "number", "unit": "months"},
}


def mixed_rows(per_day=10):
    """From day 110 the flag `ich` misses most cases. The labels of the score and of the number are 60 days late."""
    random, rows = np.random.default_rng(0), []
    for number, row in enumerate(make_rows(DAYS, per_day)):
        index, bleeds = number // per_day, random.random() < 0.3
        density, age = random.integers(4), random.integers(24, 200)
        answered = datetime.fromisoformat(row["acquired_at"]) + timedelta(seconds=int(random.integers(60, 180)))
        found = random.random() < (0.9 if index < FAILS_FROM else 0.3)
        waits = index >= DAYS - LATE_DAYS
        rows.append(
            {name: row[name] for name in ("image_id", "acquired_at", "point_of_care", "pred_effusion")}
            | {
                "result_at": str(answered),
                "label_effusion": None if waits else row["label_effusion"],
                "pred_ich": int(found if bleeds else random.random() < 0.05),
                "label_ich": int(bleeds),
                "pred_density": "ABCD"[np.clip(density + random.choice([-1, 0, 1], p=[0.1, 0.8, 0.1]), 0, 3)],
                "label_density": "ABCD"[density],
                "pred_bone_age": round(age + random.normal(2, 7), 1),
                "label_bone_age": None if waits else int(age),
            }
        )
    return rows


def mixed_site(folder, rows=None, **settings):
    return SmallSite(folder, rows or mixed_rows(), draws=2, outputs=OUTPUTS, **settings).catch_up(DAYS)
