"""Which points of care are one, and what pruning leaves of a name that never was a scope."""

from mmc_exporter.store import schema
from tests.small import SmallSite, make_rows


def tables_with(site, text):
    with site.store.read() as connection:
        contents = {
            name: repr(connection.execute(table.select()).all()) for name, table in schema.metadata.tables.items()
        }
    return {name for name, content in contents.items() if text in content.lower()}


def test_pruning_removes_a_stray_name_from_every_table_and_keeps_the_others(tmp_path, store_url):
    rows = make_rows(80, 6, dimensions=2)
    for index, name in ((5, "Jane Marker"), (20, "JANE MARKER"), (75 * 6, "Tent")):
        rows[index]["point_of_care"] = name
    site = SmallSite(tmp_path, rows, store_url, draws=2).catch_up(81)
    assert tables_with(site, "marker") == {"images", "points_of_care", "tallies", "verdicts"}
    site.edit(keep_images_days=75).catch_up(81)
    assert tables_with(site, "marker") == set()
    assert tables_with(site, "tent'") == {"points_of_care", "tallies", "verdicts"}
    assert "intact" in site.command("audit", "verify")


def test_a_respelt_yes_or_no_changes_no_score_but_room_f_is_not_room_0(tmp_path):
    def scores(name, **later):
        rows = make_rows(90, 6)
        for row in rows:
            urgent = row["view_position"] == "AP"
            row |= {"is_stat": str(urgent), "portable": str(urgent), "bay": "0" if urgent else "F"}
        for column, values in later.items():
            rows[70 * 6 :] = [row | {column: values[row[column]]} for row in rows[70 * 6 :]]
        fields = {"portable": "category", "bay": "category"}
        site = SmallSite(tmp_path / name, rows, fields=fields, draws=2).catch_up(91)
        return {row["component"]: float(row["score"]) for row in site.table("components")}

    plain = scores("plain")
    respelt = scores(
        "respelt", is_stat={"True": "1", "False": "f"}, portable={"True": "t", "False": "no"}, bay={"0": "F", "F": "0"}
    )
    assert respelt.pop("bay") > 10 > plain.pop("bay")
    assert respelt == plain
