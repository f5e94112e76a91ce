"""What mnist_ddp trains on without --data, and --download from a server on the loopback interface."""

import functools
import http.server
import threading

import pytest
from harness import finish, shared_data, start, write_digits
from picture_sets import refusal, trained

FIRST_FILE = "train-images-idx3-ubyte.gz"


@pytest.fixture
def bare(tmp_path):
    """The options of a run on a machine without any data."""
    (tmp_path / "work").mkdir()
    folders = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": "", "XDG_DATA_DIRS": tmp_path / "share"}
    return {"cwd": tmp_path / "work", "env": {**folders, "no_proxy": "*", "NO_PROXY": "*"}}


@pytest.fixture
def serve():
    """Serves a folder. Returns its address and the list of the paths that are asked for."""
    servers = []

    def start_server(folder):
        requests = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_request(self, *_):
                requests.append(self.path)

        server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}", requests

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


def test_generated_digits_are_announced_and_learnable(bare):
    run = trained("--model", "mlp", "--batch-size", 32, **bare)
    assert "uses generated digits" in run.stdout and "--download" in run.stdout
    assert run.result[-1]["correct"] > 0.8 * run.tested


def test_fashion_mnist_comes_before_generated_digits_and_mnist_before_both(bare, tmp_path):
    write_digits(tmp_path / "share/datasets/fashion-mnist", train=20)
    run = trained(**bare)
    assert run.samples == 20 and "uses Fashion-MNIST" in run.stdout and "--download" in run.stdout
    for count, folder in enumerate(["home/.cache/ringlet/mnist", "work/data", "work/datasets/MNIST/raw"], 21):
        write_digits(tmp_path / folder, train=count)
        run = trained(**bare)
        assert run.samples == count and "--download" not in run.stdout


def test_data_that_cannot_be_read_is_never_replaced_by_a_fallback(bare):
    assert "cannot read absent" in refusal("--data", "absent", **bare)


def test_two_jobs_of_two_ranks_download_each_file_once(bare, serve, tmp_path):
    mnist = shared_data("mnist")
    address, requests = serve(mnist)
    flags = ["--device", "cpu", "--nproc", 2, "--download", "--mirror", address, "--max-steps", 1]
    for job in [start("mnist_ddp", *flags, "--out", name, **bare) for name in ("one", "two")]:
        assert "60000 training and 10000 test images" in finish(job).stdout
    assert sorted(requests) == sorted(f"/{path.name}" for path in mnist.iterdir())
    cached = tmp_path / "home/.cache/ringlet/mnist"
    assert (cached / FIRST_FILE).read_bytes() == (mnist / FIRST_FILE).read_bytes()
    assert trained("--max-steps", 1, **bare).samples == 60000


def test_a_failed_download_leaves_nothing(bare, serve, tmp_path):
    (tmp_path / "site").mkdir()
    address, _ = serve(tmp_path / "site")
    flags = ["--download", "--mirror", address + "/", "--data", tmp_path / "mnist"]
    assert "404" in refusal(*flags, status=1, **bare)
    for content, kind in ((b"<html>Sign in</html>", "HTML page"), (bytes(11_000_000), "binary data")):
        (tmp_path / "site" / FIRST_FILE).write_bytes(content)
        message = refusal(*flags, status=1, **bare)
        assert f"{address}/{FIRST_FILE} has the wrong checksum" in message and kind in message
    assert not list((tmp_path / "mnist").iterdir())


def test_a_download_replaces_no_file(bare, serve, tmp_path):
    address, requests = serve(tmp_path)
    (tmp_path / FIRST_FILE).write_bytes(b"my own")
    assert "is in the way" in refusal("--download", "--mirror", address, "--data", tmp_path, **bare)
    assert (tmp_path / FIRST_FILE).read_bytes() == b"my own"
    trained("--download", "--mirror", address, "--data", write_digits(tmp_path / "whole"), **bare)
    assert "--mirror needs --download" in refusal("--mirror", address, **bare)
    assert not requests
