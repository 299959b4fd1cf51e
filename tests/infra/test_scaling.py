from contextlib import contextmanager

from tests.contract import scaling


@contextmanager
def refusing(rig):
    """A further node cannot make its folder."""
    blockers = [rig.stack.node.scratch / f"node-{number}" for number in range(2, 100)]
    for each in blockers:
        each.touch()
    yield
    for each in blockers:
        each.unlink()


def test_the_cluster_follows_its_work(project):
    scaling.check(project, refusing, "File exists")
