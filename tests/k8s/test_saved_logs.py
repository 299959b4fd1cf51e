import os

from daskup.backends.file_store import MemoryStore
from daskup.backends.kubernetes.layout import pack_files, unpack_files
from daskup.backends.kubernetes.saved_output import WithSavedOutput
from daskup.k8s.pod.saved_logs import pack_saved_logs
from daskup.k8s.pod.shared import PodFolder
from daskup.node.files.kept import kept_jobs
from tests.testbeds.releases import FOLDER


def test_logs_fit_kubernetes_limit_beside_an_earlier_releases_output_and_no_new_output_is_added(tmp_path):
    folder, old = PodFolder(tmp_path), os.urandom(118_000)
    folder.logs.mkdir()
    for process in ("agent", "scheduler", "workers"):
        folder.log(process).write_bytes(os.urandom(10**5) + b"the end")
    (folder.jobs / "new").mkdir(parents=True)
    (folder.jobs / "new/stdout").write_text("private")

    packed = pack_saved_logs(folder, pack_files({"jobs/old/stdout": old, "logs/head/gone.log": b"stale"}))
    assert len(packed) < 250_000
    files = unpack_files(packed)
    assert files.pop("jobs/old/stdout") == old
    assert sorted(files) == [f"logs/head/{each}.log" for each in ("agent", "scheduler", "workers")]
    assert all(each.endswith(b"the end") for each in files.values())


def test_an_earlier_releases_output_is_listed_with_the_store_and_keeps_no_volume():
    (job,) = (FOLDER / "0.1.0/jobs").iterdir()
    record = (job / "job.json").read_bytes().replace(b'"collected": true', b'"collected": false')
    volume = MemoryStore({"new/job.json": record, "new/stdout": b"new"})
    store = WithSavedOutput(volume, {"old/job.json": record, "old/stdout": b"old"})
    assert {each.id: each.is_unfetched() for each in kept_jobs(store)} == {"new": True, "old": False}
    assert store.read_many([("old/stdout", 1, 9), ("new/stdout", 0, 9)]) == [b"ld", b"new"]
    store.write("old/fetched.json", b"{}")
    store.remove("new/")
    assert volume.sizes() == {}
