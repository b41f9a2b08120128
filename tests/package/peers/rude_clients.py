"""rude_clients.py SOCKET READY: misbehaves on a control socket until it is killed.

Makes the file READY once every kind of client is at work.
"""

import socket
import sys
import threading
from pathlib import Path

STATUS = b'{"method":"org.everprof.control.Status"}\0'
SILENT_CLIENTS = 300  # more than the daemon keeps


def connect(path: str) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.connect(path)
    return client


def flood(client: socket.socket) -> None:
    while True:
        client.sendall(STATUS * 1000)


def main(path: str, ready: str) -> None:
    silent = [connect(path) for _ in range(SILENT_CLIENTS)]
    silent[-1].sendall(STATUS[:20])
    deaf, greedy = connect(path), connect(path)
    for client in deaf, greedy:
        threading.Thread(target=flood, args=[client], daemon=True).start()
    deaf.recv(1, socket.MSG_PEEK)
    greedy.recv(1)
    Path(ready).touch()
    while greedy.recv(1 << 20):
        pass


if __name__ == "__main__":
    main(*sys.argv[1:])
