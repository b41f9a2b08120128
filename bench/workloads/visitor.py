"""Usage: visitor.py PORT START STEP_SECONDS STEPS

Asks a server on loopback for / over and over, and prints the answers that came in each step. START
is on the monotonic clock."""

import socket
import sys
import time

port, start, step_seconds = int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3])
answers = [0] * int(sys.argv[4])
while (step := (time.monotonic() - start) // step_seconds) < len(answers):
    if step >= 0:
        answers[int(step)] += 1
    with socket.socket() as server:
        server.connect(("127.0.0.1", port))
        server.sendall(b"GET / HTTP/1.0\r\nHost: localhost\r\n\r\n")
        if server.recv(12, socket.MSG_WAITALL)[9:] != b"200":
            sys.exit("the server did not answer with 200")
        while server.recv(65536):
            pass
print(*answers)
