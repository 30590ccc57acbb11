import os
import signal
import threading

import pytest
from distributed import Client, LocalCluster

from tests.endpoint import thumbnail_endpoint, with_files
from tests.services import free_port, wait_for
from tests.small import SmallSite, make_rows


def test_a_cluster_gives_the_local_results_even_if_a_worker_is_killed(tmp_path):
    rows = with_files(make_rows(72, per_day=6), tmp_path / "pacs")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        thumbnail_endpoint() as endpoint,
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        images = {"root": str(tmp_path / "pacs"), "encoder": endpoint.url}
        local = SmallSite(tmp_path / "local", rows, images=images, draws=3).catch_up()
        remote = SmallSite(tmp_path / "remote", rows, images=images, draws=3)
        pids, killed = client.run(os.getpid), []

        def kill_a_busy_worker():
            def busy():
                return [a for a, tasks in client.processing().items() if any("measure" in key for key in tasks)]

            killed.append(wait_for(busy, 200)[0])
            os.kill(pids[killed[0]], signal.SIGKILL)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        remote.edit(dask_scheduler=cluster.scheduler_address).catch_up()
        killer.join()
        assert "read_files" in " ".join(cluster.scheduler.task_prefixes)
    assert killed
    assert remote.scores() == pytest.approx(local.scores(), abs=1e-3)
    assert remote.table("images", None) == local.table("images", None)


@pytest.mark.full
def test_a_scheduler_that_is_not_there_is_a_clear_message(tmp_path):
    site = SmallSite(tmp_path, make_rows(71)).edit(dask_scheduler=f"tcp://127.0.0.1:{free_port()}")
    assert "no scheduler with a worker answers" in site.attempt().error
