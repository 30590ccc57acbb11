import signal

import psycopg
import pytest

from tests.services import wait_for
from tests.small import SmallSite, make_rows


@pytest.mark.parametrize("store_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.full)], indirect=True)
def test_serve_says_that_a_vanished_store_is_down_and_makes_no_new_one(tmp_path, store_url):
    site = SmallSite(tmp_path, make_rows(20), store_url).catch_up()
    with site.serve() as server:
        server.wait_for_log("collecting")
        if store_url == "mmc.db":
            (tmp_path / "mmc.db").unlink()
        else:
            with psycopg.connect(store_url) as connection:
                connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        server.process.send_signal(signal.SIGHUP)  # it starts a pass
        server.wait_for_log("m: store:")
        wait_for(lambda: server.value("mmc_store_up") == 0, 30)
        assert server.value("mmc_last_run_success") == 0
        assert "has vanished or been emptied" in server.log.read_text()
    assert "holds nothing yet" in site.command("audit", "log", status=1)
