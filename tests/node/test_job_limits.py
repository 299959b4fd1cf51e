from daskup.node.files.job_folder import SCRIPT, JobFolder, JobRecord
from daskup.node.jobs.disk_limits import prune


def test_old_output_and_copies_go_but_results_unread_output_and_running_jobs_stay(tmp_path):
    jobs = {name: JobFolder(tmp_path, name) for name in ("running", "unread", "old", "new")}
    for age, (name, job) in enumerate(jobs.items()):
        job.files.mkdir(parents=True)
        for sent in ("job.py", "edited.txt"):
            (job.files / sent).write_text("x" * 100)
        job.note_what_was_sent()
        (job.files / "edited.txt").write_text("changed")
        (job.files / "result.bin").write_text("x" * 9000)
        (job.path / "stdout").write_text("x" * 800)
        (job.path / "stderr").touch()
        job.write_record(JobRecord(name, SCRIPT, "job.py", [], None, age, collected=name != "unread"))

    def with_output_after(budget):
        prune(tmp_path, lambda job: job == "running", budget)
        return [name for name, job in jobs.items() if job.output_bytes()]

    assert with_output_after(3000) == ["running", "unread", "old", "new"]
    assert with_output_after(2999) == ["running", "unread", "new"]
    assert with_output_after(1000) == ["running", "unread"]
    assert with_output_after(0) == ["running"]
    assert sorted(path.name for path in jobs["old"].files.iterdir()) == ["edited.txt", "result.bin"]
    assert "output was removed" in jobs["old"].read_record().note


def test_a_record_from_another_release_is_read():
    text = b'{"id":"a","kind":"script","script":"a.py","arguments":[],"cwd":null,"started_at":1,"x":2}'
    assert JobRecord.from_json(text) == JobRecord("a", SCRIPT, "a.py", [], None, 1)
