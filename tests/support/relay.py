"""Stands between a client and a test's server, and can drop the connection in place of one answer."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Passage(BaseRequestHandler):
    def handle(self):
        with suppress(ConnectionError), socket.create_connection(self.server.destination) as server:
            is_doomed = False
            while True:
                [sender, *_], _, _ = select.select([self.request, server], [], [])
                if not (data := sender.recv(1 << 16)) or (is_doomed and sender is server):
                    return
                if sender is not server and self.server.fatal and self.server.fatal in data:
                    is_doomed, self.server.fatal = True, None
                (self.request if sender is server else server).sendall(data)


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, host, port):
        super().__init__(("127.0.0.1", 0), Passage)
        self.destination, self.port, self.fatal = (host, port), self.server_address[1], None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def lose_the_answer_to(self, request):
        self.fatal = request
