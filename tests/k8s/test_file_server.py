"""The server of the results volume, on a folder."""

import json

import pytest
import urllib3

from daskup.k8s.pod.file_server import FileServer


@pytest.fixture
def volume(tmp_path):
    (folder := tmp_path / "volume").mkdir()
    (folder / "lost+found").mkdir()
    return folder


@pytest.fixture
def call(volume):
    with FileServer(volume, 0, "uid") as server, urllib3.HTTPConnectionPool(*server.server_address) as pool:
        server.start()
        assert server.server_address[0] == "127.0.0.1"

        def request(method, target, body=None, password="uid"):
            reply = pool.request(method, target, body=body, headers={"Authorization": f"Bearer {password}"})
            return reply.status, reply.data

        yield request
        server.shutdown()


def listed(call, prefix):
    return json.loads(call("GET", f"/?prefix={prefix}")[1])


def test_files_are_written_listed_read_and_removed(call, volume):
    for name in ("a/stdout", "a/files/out/%C3%A9%20%3F.txt", "ab/stdout"):
        assert call("PUT", f"/{name}", b"12345") == (200, b"")
    assert listed(call, "") == {"a/stdout": 5, "ab/stdout": 5}
    assert listed(call, "a/files/") == {"a/files/out/é ?.txt": 5}
    assert call("GET", "/a/stdout?offset=3&length=99") == (200, b"45")
    assert call("GET", "/a/stdout?offset=9&length=99") == (200, b"")
    assert call("GET", "/a/stderr?offset=0&length=1")[0] == 404
    for prefix in ("a/", "absent/"):
        assert call("DELETE", f"/?prefix={prefix}")[0] == 200
    assert sorted(each.name for each in volume.iterdir()) == ["ab", "lost+found"]


def test_nothing_is_served_without_the_password(call, volume):
    (volume / "kept").write_text("private")
    assert call("GET", "/kept?offset=0&length=9", password="another")[0] == 403
    assert call("DELETE", "/?prefix=", password="")[0] == 403
    assert (volume / "kept").exists()


def test_no_link_or_name_leads_out_of_the_volume(call, volume, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "token").write_text("private")
    (volume / "folder").symlink_to(outside)
    (volume / "file").symlink_to(outside / "token")
    assert listed(call, "") == listed(call, "folder/") == {}
    for name in ("folder/token", "file", "%2E%2E%2Foutside/token", f"%2F{outside}/token"):
        status, body = call("GET", f"/{name}?offset=0&length=9")
        assert (status, b"private" in body) == (400, False)
        call("PUT", f"/{name}", b"changed")
    assert call("DELETE", "/?prefix=")[0] == 200
    assert (outside / "token").read_text() == "private"
