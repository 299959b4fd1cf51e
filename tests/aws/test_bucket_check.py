"""Smoke's bucket check, with the real s3fs against moto."""

from daskup.smoke.checks import run_smoke


def test_workers_write_under_a_prefix_of_their_own_and_leave_the_rest(cloud, make_cluster):
    cloud.s3.create_bucket(Bucket="results")
    cloud.s3.put_object(Bucket="results", Key="daskup-smoke/mine.txt", Body=b"mine")
    cluster = make_cluster(2)
    cluster.node("head", 2).start().wait_ready()

    def check(bucket):
        expected = cluster.connection.expected.model_copy(update={"bucket": bucket})
        return run_smoke(cluster.connection.model_copy(update={"expected": expected}), 120).checks[-1]

    passed = check("s3://results")
    assert (passed.name, passed.status) == ("bucket", "pass"), passed.detail
    assert [each["Key"] for each in cloud.s3.list_objects_v2(Bucket="results")["Contents"]] == [
        "daskup-smoke/mine.txt"
    ]
    assert "s3://absent does not exist" in check("s3://absent").detail
    assert [each["Name"] for each in cloud.s3.list_buckets()["Buckets"]] == ["results"]
