import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import accuracy, drift, health, history, quality

FOLDER = Path(__file__).parents[1] / "dashboards"


def files() -> dict[str, str]:
    boards = (drift.overview, drift.point_of_care, quality.images, accuracy.performance, health.health, history.history)
    built = [board().build() for board in boards]
    plain = json.loads(json.dumps(built, cls=JSONEncoder), object_hook=_in_sight)
    return {f"{board['uid']}.json": json.dumps(board, indent=2, sort_keys=True) + "\n" for board in plain}


def _in_sight(entry: dict[str, object]) -> dict[str, object]:
    """The SDK always puts links and annotations away in a menu."""
    return {name: value for name, value in entry.items() if (name, value) != ("placement", "inControlsMenu")}


if __name__ == "__main__":
    for name, text in files().items():
        (FOLDER / name).write_text(text)
