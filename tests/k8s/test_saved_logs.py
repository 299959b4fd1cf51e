import os
from dataclasses import replace

from daskup.backends.kubernetes.layout import unpack_files
from daskup.k8s.pod.saved_logs import pack_saved_logs
from daskup.k8s.pod.shared import PodFolder
from daskup.node.files.job_folder import SCRIPT, JobFolder, JobRecord


def pod_with(path, outputs, **changes):
    for job, output in outputs.items():
        folder = JobFolder(path / "jobs", job)
        folder.path.mkdir(parents=True)
        folder.write_record(replace(JobRecord(job, SCRIPT, "a.py", [], None, 1), **changes))
        (folder.path / "stdout").write_bytes(output)
    return PodFolder(path)


def test_the_newest_unread_output_is_kept_within_kubernetes_limit(tmp_path):
    first = pack_saved_logs(pod_with(tmp_path / "first", {f"a{n}": b"old" for n in range(10)}), None)
    pod_with(tmp_path / "second", {"c": b"read already"}, collected=True)
    packed = pack_saved_logs(pod_with(tmp_path / "second", {"b": os.urandom(10**6) + b"the end"}), first)
    assert len(packed) < 200_000
    files = unpack_files(packed)
    assert sorted({name.split("/")[1] for name in files}) == [*(f"a{n}" for n in range(1, 10)), "b"]
    assert files["jobs/a9/stdout"] == b"old"
    assert files["jobs/b/stdout"].startswith(b"[daskup: only the end")
    assert files["jobs/b/stdout"].endswith(b"the end")
