"""Smoke's bucket check, with the real s3fs against moto."""

import pytest

from daskup.backends.aws.account import Account, AwsError
from daskup.backends.aws.identity import Identity
from daskup.infra.aws.rights import node_statements
from daskup.smoke.checks import run_smoke
from tests.testbeds import downloads
from tests.testbeds.aws import simulator
from tests.testbeds.aws.cloud import REGION
from tests.testbeds.aws.company import make_profile
from tests.testbeds.aws.policies import scope_of


@pytest.mark.long
def test_workers_write_under_a_prefix_of_their_own_and_leave_the_rest(cloud, make_cluster):
    cloud.s3.create_bucket(Bucket="results")
    cloud.s3.put_object(Bucket="results", Key="team/daskup-smoke/mine.txt", Body=b"mine")
    cluster = make_cluster(2)
    cluster.node("head", 2).start().wait_ready()

    def check(bucket):
        expected = cluster.connection.expected.model_copy(update={"bucket": bucket})
        checks = run_smoke(cluster.connection.model_copy(update={"expected": expected}), 120).checks
        return next(each for each in checks if each.name == "bucket")

    # With only the rights that the stack gives for a prefix, which is still empty.
    downloads.require(simulator.READY)
    statements = node_statements(scope_of(buckets=[{"name": "results/team", "writable": True}]), None)
    role = make_profile(cloud, "nodes", {"Version": "2012-10-17", "Statement": statements})
    cloud.hold_to_role("ambient-key", role)
    with pytest.raises(AwsError, match="AccessDenied"):
        Account(Identity(region=REGION)).call("s3", "list_objects_v2", Bucket="results")
    passed = check("s3://results/team")
    assert passed.status == "pass", passed.detail
    assert [each["Key"] for each in cloud.s3.list_objects_v2(Bucket="results")["Contents"]] == [
        "team/daskup-smoke/mine.txt"
    ]
    assert "s3://absent does not exist" in check("s3://absent").detail
    assert [each["Name"] for each in cloud.s3.list_buckets()["Buckets"]] == ["results"]
