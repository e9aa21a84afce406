"""A server for the clients' tests to start in a session. It answers with what it was asked."""

from http.server import BaseHTTPRequestHandler, HTTPServer


class Echo(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        size = len(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(int(self.headers.get("X-Status", 200)))
        self.end_headers()
        self.wfile.write(f"{self.command} {self.path} {size}".encode())

    def do_GET(self) -> None:
        self.do_POST()


HTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
