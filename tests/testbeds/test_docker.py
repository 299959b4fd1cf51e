import shutil
import socket
from contextlib import closing

from tests.testbeds.docker.engine import Engine
from tests.testbeds.docker.image import TAG, UID
from tests.testbeds.docker.tools import READY
from tests.testbeds.downloads import require

CLIENT = """
import os, pathlib, socket, sys
import dask.dataframe, distributed
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).sendall(str(os.getuid()).encode())
pathlib.Path("/shared/greeting").write_text("hello")
"""


def test_a_container_shares_loopback_and_a_folder_with_the_test(tmp_path):
    require(READY)
    shared = tmp_path / "shared"
    shared.mkdir(mode=0o700)
    shutil.chown(shared, UID)
    with closing(Engine(tmp_path / "engine")) as engine, socket.create_server(("127.0.0.1", 0)) as server:
        options = ["--rm", "--init", "--network=host", f"--mount=type=bind,source={shared},target=/shared"]
        engine.docker("run", *options, TAG, "python", "-c", CLIENT, server.getsockname()[1])
        with server.accept()[0] as connection:
            assert connection.recv(16) == b"1001"
    assert (shared / "greeting").read_text() == "hello"
