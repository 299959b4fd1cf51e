"""The files of a cluster on the shared disk. A stored format. Nodes import it too, and the scripts name them.

CLUSTER/jobs/           scripts and their output, of all runs
CLUSTER/current         a link to the latest run
CLUSTER/runs/RUN/       one start: the files below, tls/, and nodes/NODE/ with logs/ and state.json
"""

CURRENT = "current"
JOBS = "jobs"

AGENT = "agent.zip"
LAUNCHER = "launcher.zip"
CLIENT_CONFIG = "client.yaml"
# The command that submitted the first job, and as JSON the arguments for a further one.
COMMAND = "command"
FURTHER_COMMAND = "further-command.json"
# Identifies what was submitted, so that an interrupted `up` can adopt its job.
DIGEST = "digest"
JOB_ID = "job-id"
# The batch system's name for the cluster. Several may share one disk.
SITE = "site"
# Where the scheduler will listen. The scheduler file comes only once it does.
HEAD = "head.json"
SCHEDULER_FILE = "scheduler.json"
# Why daskup ends the job. The head takes it as a request to stop.
VERDICT = "verdict.json"

# In a node's folder. nodes/head is a link to the first node's.
STATE = "state.json"
PLAN_IN_USE = "plan-in-use"


def plan_file(role: str) -> str:
    return f"{role}-plan.json"


def output(section: str) -> str:
    """Of the first job."""
    return f"{section}.out"


def further_name(name: str) -> str:
    return f"{name}-more"


def further_output(number: str) -> str:
    return f"further-{number}.out"


def further_failure(job: str) -> str:
    return f"further-{job}.failure"
