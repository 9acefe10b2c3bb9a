"""``python gcs_emulator.py PORT`` serves the bucket ``graphs``. ``/refuse?status=&pattern=`` makes requests fail.

It needs a process of its own, because Arrow holds the GIL during some requests.
"""

import re
import sys
from urllib.parse import parse_qsl, urlsplit

from gcp_storage_emulator import server

refusal = {"pattern": "nothing"}


class Refusing(server.Router):
    def handle(self, method):
        request = self._request_handler
        if request.path.startswith("/refuse?"):
            refusal.update(parse_qsl(urlsplit(request.path).query))
            status = 200
        elif re.search(refusal["pattern"], f"{method} {request.path} {request.headers.get('Range')}"):
            status = int(refusal["status"])
        else:
            return super().handle(method)
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        request.send_response(status)
        request.end_headers()
        request.wfile.write(b"Refused")


if __name__ == "__main__":
    server.Router = Refusing
    server.create_server("127.0.0.1", int(sys.argv[1]), in_memory=True, default_bucket="graphs").run()
