"""A password in --mirror reaches the server, which is on the loopback interface, and nothing else."""

import base64
import http.server
import threading

import pytest
from harness import run
from picture_sets import ONE_RANK


@pytest.fixture
def server():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.logins.append(self.headers["Authorization"])
            if self.path.startswith("/silent/"):
                return
            self.send_response(401 if self.path.startswith("/locked/") else 200)
            self.end_headers()
            self.wfile.write(b"<html>Sign in</html>")

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize(
    ("folder", "cause"), [("locked", "401"), ("open", "HTML page"), ("silent", "nothing")]
)
def test_a_password_is_sent_but_never_printed(folder, cause, scheme, server, tmp_path):
    host = f"127.0.0.1:{server.server_port}"
    flags = (
        "--download",
        "--mirror",
        f"{scheme}ann:hunter2@{host}/{folder}",
        "--data",
        "mnist",
        "--out",
        "run",
    )
    result = run(
        "mnist_ddp", *ONE_RANK, *flags, cwd=tmp_path, env={"no_proxy": "*", "NO_PROXY": "*"}, status=1
    )
    assert server.logins == ["Basic " + base64.b64encode(b"ann:hunter2").decode()]
    assert f"***@{host}/{folder}/" in result.stderr and cause in result.stderr
    assert "hunter2" not in result.stdout + result.stderr
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
