"""Stack files as people save them, through Pulumi's own reader."""

import pytest

from daskup.settings.parse import parse_settings

CLEAN = """\
config:
  daskup:target: local
  daskup:gpu: none
  daskup:workers: 1
  daskup:idleTimeout: 2h
  daskup:verify: false
  daskup:warmUp: false
  daskup:workerOptions:
    memoryLimit: 14GB
    nthreads: 2
    resources: {slots: 3}
  daskup:dask:
    distributed.scheduler.work-stealing: false
    distributed.scheduler.allowed-failures: 5
  daskup:env:
    GREETING: café
"""
UNTIDY = """\
config:
  daskup:Target:\tLOCAL
  Daskup:GPU: None
  DASKUP:workers: "1"
  daskup:idle_timeout: 2 Hours
  daskup:verify: False
  daskup:WarmUp: no
  daskup:worker-options:
    MemoryLimit: 14 gb
    nthreads: '2'
    resources: {slots: "3"}
  daskup:dask:
    distributed.scheduler.work-stealing: no
    distributed.scheduler.allowed-failures: "5"
  daskup:Env:
    GREETING: café
"""


def test_an_untidy_file_changes_nothing(empty_project):
    project = empty_project.scaffold().without_backend()
    project.stack_file.write_text(CLEAN)
    project.daskup("up", "--yes")
    for encoding in ("utf-8-sig", "utf-16"):
        project.stack_file.write_text(UNTIDY, encoding, newline="\r\n")
        project.daskup("drift")
    project.daskup("drift", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    project.stack_file.write_text(UNTIDY.replace("14 gb", "14 gib"))
    project.daskup("drift", expect=1)


@pytest.mark.parametrize(
    ("untidy", "clean"),
    [
        ({"target": "AWS", "aws": {"InstanceType": "G5.XLarge"}}, {"aws": {"instanceType": "g5.xlarge"}}),
        (
            {"target": "Aws", "aws": {"availabilityZone": "US-East-1A"}},
            {"aws": {"availabilityZone": "us-east-1a"}},
        ),
        (
            {"target": "aws", "aws": {"spot": "Yes", "diskSize": "200 gib"}},
            {"aws": {"spot": True, "diskSize": "200GiB"}},
        ),
        (
            {"target": "GKE", "gke": {"gpuType": "L4", "gpusPerNode": "1"}},
            {"gke": {"gpuType": "l4", "gpusPerNode": 1}},
        ),
        (
            {"target": "gke", "gke": {"machineType": "G2-Standard-8"}},
            {"gke": {"machineType": "g2-standard-8"}},
        ),
        (
            {"target": "Slurm", "slurm": {"memory": "14 gb", "CPUs": "4"}},
            {"slurm": {"memory": "14GB", "cpus": 4}},
        ),
        (
            {
                "target": "kubernetes",
                "kubernetes": {"resources": {"Limits": {"Memory": "14 gb", "CPU": "500m"}}},
            },
            {"kubernetes": {"resources": {"limits": {"memory": "14G", "cpu": "500m"}}}},
        ),
    ],
)
def test_each_targets_settings(untidy, clean):
    settings, findings = parse_settings(untidy)
    assert (settings, findings.problems) == (
        parse_settings(clean | {"target": untidy["target"].lower()})[0],
        [],
    )


def test_text_for_other_programs_stays_text():
    config = {
        "mine.answer": "no",
        "distributed.nanny.environ": {"N": "007", "B": "true"},
        "distributed.x": "007",
    }
    assert parse_settings({"dask": config})[0].dask == {
        "mine": {"answer": "no"},
        "distributed": {"nanny": {"environ": {"N": "007", "B": "true"}}, "x": "007"},
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "config:\n  daskup:env: {A: " + "x" * 140_000 + "}\n",
            "`config:` in Pulumi.dev.yaml is over 100 kB",
        ),
        ("# " + "x" * 2_000_000, "is over 1 MB"),
        ("config:\n  daskup:workers: 1\n  Daskup:workers: 2\n", "daskup:workers: is given twice"),
        ("config:\n  daskup:idleTimeout: 30\n", "write a duration such as"),
        ("config:\n  daskup:env:\n    TOKEN: hunter2: x\n", "cannot be read as YAML in line 3"),
    ],
    ids=["large config", "large file", "twice", "no unit", "broken near a secret"],
)
def test_what_is_too_large_or_ambiguous_is_refused(project, text, words):
    project.write_stack_file(text)
    said = project.daskup("up", "--yes", expect=2).output
    assert (words in said, "hunter2" in said, project.node_folders()) == (True, False, [])
