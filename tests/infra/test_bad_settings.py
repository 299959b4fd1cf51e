import pytest


def test_every_mistake_comes_at_once_and_a_running_cluster_is_left_alone(project):
    project.configure(workers=0)
    project.up()
    scheduler = project.pids("dask_scheduler")
    project.write_stack_file("""
config:
  daskup:wrokers: 2
  daskup:workers: -1
  daskup:gpu: required
  daskup:idleTimeout: soon
  maxLifetime: 1h
  daskupp:verify: false
  ourOwnKey: fine
  daskup:workerOptions:
    rmmPoolSize: 14
    enableNvlink: true
  daskup:env:
    AGENT: 007
    SINCE: 2024-01-01
    THREADS: 4
""")
    for done in (project.daskup("up", "--yes", expect=2), project.up(expect="failure")):
        said = done.output
        assert "The settings have 10 mistakes" in said
        assert "Traceback" not in said
        for words in (
            "did you mean daskup:workers?",
            "daskup:workers: -1 is negative",
            "daskup:gpu: is required, but",
            "daskup:idleTimeout: 'soon' is not a duration",
            "write daskup:maxLifetime",
            "daskupp:verify: is outside the daskup namespace",
            "daskup:workerOptions.rmmPoolSize: 14 has no unit",
            "daskup:workerOptions.enableNvlink: has no effect without UCX",
            "daskup:env.SINCE: would be changed by YAML",
            "daskup:env.AGENT: would be changed by YAML",
        ):
            assert words in said
    assert project.pids("dask_scheduler") == scheduler
    project.daskup("down", "--yes")
    assert not project.node_folders()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("daskup:workers: 3\n", "daskup:workers: stands outside `config:`"),
        ("Config:\n  daskup:workers: 3\n", "write `config:`"),
        ("config:\n  daskup:\n    workers: 3\n", "is a nested map"),
        ("config:\n  daskup:target: ec2\n", "local, aws, gke, kubernetes, slurm"),
        ("config:\n  daskup:target: slurm\n", "From a laptop, set daskup:slurm.host"),
        ("config:\n  daskup:workers:2\n", "with the space"),
        ("config:\n  daskup:gpu: none\n  daskup:gpu: auto\n", "daskup:gpu is given twice"),
        ("config:\n  daskup:workers: [\n", "cannot be read as YAML"),
    ],
)
def test_nothing_is_created(project, text, words):
    project.write_stack_file(text)
    assert words in project.daskup("up", "--yes", expect=2).output
    assert not project.node_folders()
