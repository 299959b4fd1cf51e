"""The stack's bucket as a store of jobs, on moto."""

from daskup.backends.aws.backend import AwsBackend
from daskup.node.files.entries import FILE, WRITTEN, Entry
from daskup.node.files.kept import Listing
from tests.testbeds.aws.cloud import REGION


def test_it_pages_past_the_jobs_files_and_an_empty_one_is_deleted(cloud, monkeypatch):
    monkeypatch.setattr("daskup.backends.aws.store._PAGE_KEYS", 3)
    backend = AwsBackend({"cluster": "daskup-a", "identity": {"region": REGION, "s3UsePathStyle": True}})
    store = backend.files()
    assert store.sizes() == {}
    cloud.s3.create_bucket(Bucket="daskup-a")
    files = {f"a/files/{number} +%.txt": b"%d" % number for number in range(9)}
    for name, data in (files | {"a/job.json": b"{}", "a/stdout": b"", "ab/stdout": b"text"}).items():
        store.write(name, data)

    assert {"a/job.json": 2, "a/stdout": 0, "ab/stdout": 4}.items() <= store.sizes().items()
    assert len(store.sizes()) == 6
    assert store.sizes("a/files/") == dict.fromkeys(files, 1)
    assert store.read_many([(name, 0, 9) for name in files]) == list(files.values())
    assert [store.read("ab/stdout", *part) for part in ((1, 2), (4, 1), (0, 0))] == [b"ex", b"", b""]
    store.remove("a/")
    assert store.sizes() == {"ab/stdout": 4}

    for _ in range(2):
        assert backend.release_files(is_empty=True) == ""
    assert cloud.leftovers() == {}


def test_a_kept_bucket_loses_the_files_that_a_job_removed_again(cloud):
    backend = AwsBackend({"cluster": "daskup-a", "identity": {"region": REGION, "s3UsePathStyle": True}})
    cloud.s3.create_bucket(Bucket="daskup-a")
    store, parts = backend.files(), [Entry("part.0", FILE, origin=WRITTEN)]
    for job, is_final in (("ended", True), ("lost", False)):
        store.write(f"{job}/results.json", Listing(parts, is_final).to_json())
        for name in ("part.0", "part.1"):
            store.write(f"{job}/files/{name}", b"")
    assert "aws s3 rb" in backend.release_files(is_empty=False)
    assert [len(store.sizes(f"{job}/files/")) for job in ("ended", "lost")] == [1, 2]
    assert "ended/files/part.0" in store.sizes("ended/")


def test_a_kept_bucket_loses_the_uploads_that_a_lost_head_left(cloud):
    backend = AwsBackend({"cluster": "daskup-a", "identity": {"region": REGION, "s3UsePathStyle": True}})
    cloud.s3.create_bucket(Bucket="daskup-a")
    for key in ("nodes/jobs/a/files/model", "someone-else's"):
        cloud.s3.create_multipart_upload(Bucket="daskup-a", Key=key)
    assert "may also still hold" not in backend.release_files(is_empty=False)
    unfinished = cloud.s3.list_multipart_uploads(Bucket="daskup-a")["Uploads"]
    assert [each["Key"] for each in unfinished] == ["someone-else's"]
