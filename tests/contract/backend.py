"""The contract of a `Backend`."""

from daskup.node.state import StopReason
from tests.testbeds.commands import eventually


def check_running(backend, nodes):
    state = eventually(lambda: (found := backend.state()).head.ready and found)
    assert (state.is_running, state.damage, state.nodes in (None, nodes)) == (True, None, True)
    assert (backend.head_state().started_at, backend.queue_reason()) == (state.head.started_at, None)
    with backend.connect() as address:
        assert address.startswith("tls://")


def check_stopped(backend, cause):
    """A second stop changes nothing, and the logs can still be read."""
    backend.stop(StopReason("requested", "it was stopped again"))
    state = backend.state()
    assert (state.is_running, state.head.ready, state.head.ending.cause) == (False, False, cause)
    assert not state.nodes
    assert "head" in backend.logs().nodes()
    assert backend.describe_remains()
