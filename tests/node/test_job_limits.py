from daskup.node.files.job_folder import SCRIPT, JobRecord


def test_a_record_from_another_release_is_read():
    text = b'{"id":"a","kind":"script","script":"a.py","arguments":[],"cwd":null,"started_at":1,"x":2}'
    assert JobRecord.from_json(text) == JobRecord("a", SCRIPT, "a.py", [], None, 1)
