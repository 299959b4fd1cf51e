"""A head still answers for a moment once it has decided to stop."""

import pytest

import daskup
from daskup.client import scripts
from daskup.client.job_index import find_job
from daskup.client.session import Session

pytestmark = pytest.mark.e2e


def test_a_job_that_was_found_on_the_head_is_read_from_the_store(make_cluster, tmp_path):
    cluster = make_cluster(1)
    (head := cluster.node("head", 1).start()).wait_ready()
    (folder := tmp_path / "job").mkdir()
    (folder / "job.py").write_text("print('said'); open('answer', 'w').write('42')")
    job = daskup.submit(folder / "job.py", folder=folder, outputs=cluster.outputs)
    job.wait()
    with Session(cluster.connection) as session:
        listed, heard = find_job(session, job.id), []
        assert listed.is_on_head
        head.agent.terminate()
        head.wait_exit()
        (fetched,) = scripts.fetch(session, listed, ["answer"], tmp_path / "back")
        assert fetched.read_text() == "42"
        assert scripts.attach(session, listed, lambda *piece: heard.append(piece)) == 0
        assert heard[0] == ("stdout", b"said\n")
