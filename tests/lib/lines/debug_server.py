"""A debuginfod server on loopback. It writes its URL to ./url, and each build ID to ./asked.

It serves the file served/BUILD_ID. In the mode `silent` it never answers, and in `slow` it takes
six seconds over a file.
"""

import http.server
import pathlib
import sys
import threading
import time

MODE = sys.argv[1]
PIECES = 24


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        build_id = self.path.split("/")[2]
        with open("asked", "a", encoding="ascii") as log:
            print(build_id, file=log)
        if MODE == "silent":
            threading.Event().wait()
        path = pathlib.Path("served", build_id)
        if not path.exists():
            self.send_error(404)
            return
        data = path.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        size = len(data) // PIECES + 1
        for start in range(0, len(data), size):
            self.wfile.write(data[start:][:size])
            time.sleep(6 / PIECES if MODE == "slow" else 0)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
pathlib.Path("url").write_text(f"http://127.0.0.1:{server.server_port}", encoding="ascii")
server.serve_forever()
