"""The contract of a `FileStore`."""

import pytest

from daskup.errors import ClusterError

ODD_NAME = "contract-a/files/it's $HOME/é *.bin"
CONTENT = bytes(range(256)) * 4


def check(store):
    """Leaves the store as it found it."""
    before = store.sizes()
    for name, data in {ODD_NAME: b"old", "contract-a/empty": b"", "contract-ab/stdout": b"other"}.items():
        store.write(name, data)
    store.write(ODD_NAME, CONTENT)
    assert store.sizes("contract-a/") == {ODD_NAME: len(CONTENT), "contract-a/empty": 0}
    assert store.sizes("contract-none/") == {}
    assert store.read(ODD_NAME, 250, 10) == CONTENT[250:260]
    assert store.read(ODD_NAME, 1000, 10**6) == CONTENT[1000:]

    store.remove("contract-a/")
    store.remove("contract-a/")
    assert store.sizes().keys() - before.keys() == {"contract-ab/stdout"}
    with pytest.raises(ClusterError):
        store.read(ODD_NAME, 0, 1)
    store.remove("contract-ab/")
    assert store.sizes().keys() == before.keys()
