import pytest

from tests.contract import work_is_kept


@pytest.mark.timeout(1200)
def test_work_is_kept(stack, cloud, machines):
    def read_kept(outputs, name):
        try:
            return cloud.s3.get_object(Bucket=outputs["bucket"], Key=f"nodes/jobs/{name}")["Body"].read()
        except cloud.s3.exceptions.NoSuchKey:
            return None

    said = work_is_kept.check(stack, read_kept)
    (bucket,) = (each["Name"] for each in cloud.s3.list_buckets()["Buckets"])
    assert f"s3://{bucket}" in said
    kept = cloud.s3.list_objects_v2(Bucket=bucket)["Contents"]
    assert all(each["Key"].startswith("nodes/jobs/") for each in kept)
