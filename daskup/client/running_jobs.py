"""Which jobs a stop would end."""

from daskup.client.job_index import jobs_on_head
from daskup.client.session import Session
from daskup.node.files.job_folder import SCRIPT
from daskup.node.state import RunningJob


def ask_for_running_jobs(session: Session) -> list[RunningJob]:
    """Ask the scheduler, of any release. A notebook counts only while something is being computed."""
    is_busy = session.call("status")["busy"]
    active = [each for each in jobs_on_head(session, limit=0) if each.is_active]
    return [
        RunningJob(each.record.id, each.title, is_shared=True)
        for each in active
        if is_busy or each.record.kind == SCRIPT
    ]
