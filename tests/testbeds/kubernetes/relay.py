"""A TCP relay whose connections a test can cut."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, listen, destination):
        self.is_down = False
        self._destination = destination
        self._sockets = []
        self._server = socket.create_server(listen)
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        open_ones, self._sockets = self._sockets, []
        for each in open_ones:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def close(self):
        self._sockets.append(self._server)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                if self.is_down:
                    near.close()
                    continue
                far = socket.create_connection(self._destination)
                self._sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=_copy, args=pair, daemon=True).start()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
