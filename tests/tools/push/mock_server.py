#!/usr/bin/python3
"""Stands in for ClickHouse on loopback, or in front of it, and fails on request.

It is steered and observed through files in its folder:

    url         written once it listens
    requests    a line for each: the path, and the size of the body once unpacked
    TABLE.json  the rows that were inserted, repeats included
    login       if there, the USER:PASSWORD that it insists on
    fault       if there, `WHEN ACTION`. WHEN is `always`, or how many batches of samples pass
                first. `lose` takes the request and drops the connection. `hang` takes it, makes
                the file `hung`, and replies once the fault is removed. `answer STATUS BODY` does
                not take it.
    deduplicate if there, a batch that came before is dropped, unless the request has this parameter
"""

import argparse
import base64
import http.client
import http.server
import json
import pathlib
import re
import ssl
import threading
import time
import urllib.parse
import zlib

Reply = tuple[int, bytes]


class Server(http.server.ThreadingHTTPServer):
    folder: pathlib.Path
    upstream: str | None
    lock = threading.Lock()

    def read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text()
        except FileNotFoundError:
            return ""

    def append(self, name: str, data: bytes) -> None:
        with self.lock, open(self.folder / name, "ab") as file:
            file.write(data)

    def fault_for(self, table: str) -> list[str]:
        with self.lock:
            when, *action = self.read("fault").rstrip("\n").split(" ", 3)
            if when == "always" or (when == "0" and table == "samples"):
                return action
            if when and table == "samples":
                (self.folder / "fault").write_text(" ".join([str(int(when) - 1), *action]))
            return []

    def select(self, query: str) -> bytes:
        if setting := re.search(r"system.settings WHERE name = '(\w+)'", query):
            off = self.read("deduplicate").split("=")[0]
            known = setting[1] in ("async_insert", "insert_deduplication_token", off)
            return f"{setting[1]}\t{known:d}\n".encode()
        asked = re.search(r"FROM (\w+) WHERE run = '(\w+)'", query)
        if not asked:
            return b""
        rows = map(json.loads, self.read(asked[1] + ".json").splitlines())
        line = "{first_slice}\t{last_slice}\t{from_time}\t{to_time}\n"
        return "".join(line.format(**row) for row in rows if row["run"] == asked[2]).encode()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def forward(self, upstream: str, body: bytes) -> Reply:
        connection = http.client.HTTPConnection(urllib.parse.urlsplit(upstream).netloc)
        connection.request("POST", self.path, body, dict(self.headers))
        response = connection.getresponse()
        return response.status, response.read()

    def is_dropped(self, batch: bytes) -> bool:
        off = self.server.read("deduplicate").strip()
        if not off or off in self.path.split("&"):
            return False
        token = re.search(r"insert_deduplication_token=(\w+)", self.path)
        digest = f"{token[1] if token else zlib.crc32(batch)}\n"
        seen = digest in self.server.read("batches")
        self.server.append("batches", digest.encode())
        return seen

    def take(self, table: str, plain: bytes) -> Reply:
        given = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if self.server.read("login").strip().encode() not in (b"", given):
            return 403, b"Code: 516. DB::Exception: " + given + b" is wrong."
        if not table:
            return 200, self.server.select(plain.decode())
        if not self.is_dropped(plain):
            self.server.append(table + ".json", plain)
        return 200, b""

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        plain = zlib.decompress(body) if "Content-Encoding" in self.headers else body
        self.server.append("requests", f"{self.path} {len(plain)}\n".encode())
        insert = re.search(r"INSERT INTO (\w+)", urllib.parse.unquote(self.path))
        table = insert[1] if insert else ""
        fault = self.server.fault_for(table) or [""]
        if fault[0] == "answer":
            status, text = int(fault[1]), "".join(fault[2:]).encode()
        elif self.server.upstream:
            status, text = self.forward(self.server.upstream, body)
        else:
            status, text = self.take(table, plain)

        if fault[0] == "hang":
            self.server.append("hung", b"")
            while (self.server.folder / "fault").exists():
                time.sleep(0.01)
        if fault[0] == "lose":
            self.close_connection = True
            return
        self.send_response(status)
        if status // 100 == 3:
            self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--upstream", help="pass requests on to the server at this URL")
    parser.add_argument("--tls", help="a PEM file with the certificate and its key")
    arguments = parser.parse_args()
    server = Server(("127.0.0.1", 0), Handler)
    server.folder, server.upstream = arguments.folder, arguments.upstream
    if arguments.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(arguments.tls)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    scheme = "https" if arguments.tls else "http"
    server.append("url", f"{scheme}://127.0.0.1:{server.server_port}".encode())
    server.serve_forever()


if __name__ == "__main__":
    main()
