"""Ranks prove a key over TCP, and check all that they are sent. The test plays the other side."""

import contextlib
import hmac
import math
import socket
import struct

import harness
import jobs
import pytest

CHALLENGE, HELLO, WRONG_KEY, REFUSAL, WELCOME, START, MAIL, CALLS, HEARTBEAT, FAILURE, GOODBYE = range(11)
HEADER = struct.Struct("<4sIiiQ")
KEY = "correct horse"


def start(rank, port, *flags, size=2, **variables):
    return jobs.start_rank("job_probe", rank, size, port, *jobs.ON_CPU, *flags, env=variables)


def pack(*fields):
    return b"".join(struct.pack("<Q", len(field)) + field for field in fields)


def frame(kind, body=b"", sender=0, receiver=0):
    return HEADER.pack(b"RNG2", kind, sender, receiver, len(body)) + body


def signed(kind, text, challenges, key=KEY):
    proof = hmac.digest(key.encode(), pack(struct.pack("<I", kind), challenges, text), "sha256")
    return frame(kind, pack(text, proof))


def receive(connection):
    _, kind, _, _, length = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
    return kind, connection.recv(length, socket.MSG_WAITALL) if length else b""


def connect(port):
    """The connection to rank 0, and its challenge."""
    connection = socket.socket()
    harness.wait_until(lambda: connection.connect_ex(("127.0.0.1", port)) == 0)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 30, 0))
    kind, challenge = receive(connection)
    assert kind == CHALLENGE
    return connection, challenge


def hello(rank=1, size=2):
    return pack(bytes(32), b"/", struct.pack("<i", rank), struct.pack("<i", size), b"the test")


def test_the_first_job_makes_one_private_key_and_never_shows_it(tmp_path):
    port, home = jobs.free_port(), {"XDG_CONFIG_HOME": "", "HOME": tmp_path}
    flags = (*jobs.ON_CPU, "--threads", 1, "--h", 8, "--max-steps", 1, "--out", tmp_path / "run")
    ranks = [jobs.start_rank("toy_ddp", rank, 4, port, *flags, env=home) for rank in range(4)]
    shown = "".join(done.stdout + done.stderr for done in map(harness.finish, ranks)).encode()
    (path,) = (tmp_path / ".config/ringlet").iterdir()
    key = path.read_bytes().strip()
    assert path.name == "key" and path.stat().st_mode & 0o777 == 0o600 and len(key) == 64
    stored = [each.read_bytes() for each in (tmp_path / "run").rglob("*") if each.is_file()]
    assert stored and not any(key in content for content in (shown, *stored))

    for rank in (start(0, port, **home), start(1, port, RINGLET_KEY=key.decode())):
        harness.finish(rank)


def test_a_job_on_one_host_needs_no_key(tmp_path):
    harness.run("job_probe", *jobs.ON_CPU, "--nproc", 2, env={"XDG_CONFIG_HOME": tmp_path})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("text, mode, message", [("secret", 0o640, "chmod 600"), ("\n", 0o600, "is empty")])
def test_a_key_file_that_keeps_nobody_out_is_refused(tmp_path, text, mode, message):
    path = tmp_path / "ringlet" / "key"
    path.parent.mkdir()
    path.write_text(text)
    path.chmod(mode)
    stderr = harness.finish(start(0, jobs.free_port(), XDG_CONFIG_HOME=tmp_path), status=2).stderr
    assert str(path) in stderr and message in stderr and path.read_text() == text


def test_a_wrong_key_is_named_and_the_job_goes_on(tmp_path):
    port = jobs.free_port()
    first = start(0, port, RINGLET_KEY=KEY)
    for variables in ({"RINGLET_KEY": KEY + "s"}, {"XDG_CONFIG_HOME": tmp_path}):
        stderr = harness.finish(start(1, port, **variables), status=2).stderr
        assert "has another key" in stderr and "RINGLET_KEY" in stderr and KEY not in stderr
    assert str(tmp_path / "ringlet" / "key") in stderr
    harness.finish(start(1, port, RINGLET_KEY=KEY))
    stderr = harness.finish(first).stderr
    assert stderr.count("came from 127.0.0.1 with another key") == 1 and KEY not in stderr


def test_a_proof_holds_for_one_challenge_and_one_text():
    port = jobs.free_port()
    first = start(0, port, RINGLET_KEY=KEY)
    silent, earlier = connect(port)
    for forge in (
        lambda challenge: signed(HELLO, hello(), earlier),
        lambda challenge: signed(HELLO, hello(), challenge).replace(b"the test", b"the pest"),
        lambda challenge: frame(HELLO, pack(hello(), b"")),
    ):
        connection, challenge = connect(port)
        with connection:
            connection.sendall(forge(challenge))
            assert receive(connection) == (WRONG_KEY, b"") and connection.recv(1) == b""
    for rank in (-1, 0, 2):
        connection, challenge = connect(port)
        with connection:
            connection.sendall(signed(HELLO, hello(rank), challenge))
            assert connection.recv(1) == b""
    for rank in (start(1, port, RINGLET_KEY=KEY), first):
        harness.finish(rank)
    silent.close()


@pytest.mark.parametrize("key, fresh", [("a guess", True), (KEY, False)])
def test_rank_0_must_prove_the_key_too(key, fresh):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        rank = start(1, server.getsockname()[1], RINGLET_KEY=KEY)
        with server.accept()[0] as connection:
            connection.sendall(frame(CHALLENGE, bytes(32)))
            kind, body = receive(connection)
            assert kind == HELLO and KEY.encode() not in body
            challenges = bytes(32) + (body[16:48] if fresh else bytes(32))
            connection.sendall(signed(WELCOME, b"an impostor", challenges, key))
            assert "has another key" in harness.finish(rank, status=2).stderr
            assert connection.recv(1) == b""


def test_a_flood_from_another_address_pushes_out_no_rank():
    port = jobs.free_port()
    start(0, port, RINGLET_KEY=KEY)
    slow, challenge = connect(port)
    with slow, contextlib.ExitStack() as flood:
        for _ in range(200):
            stranger = socket.create_connection(("127.0.0.1", port), source_address=("127.0.0.2", 0))
            assert receive(flood.enter_context(stranger))[0] == CHALLENGE
        slow.sendall(signed(HELLO, hello(), challenge))
        assert receive(slow)[0] == WELCOME


def call(kind=0, dtype=0, op=0):
    return struct.pack("<ihhiIq", kind, dtype, op, 0, 0, 1)


def heartbeat(waited=0.0, last_call=None):
    return struct.pack("<qdq", 0, waited, 0) + (last_call or call())


BAD_MESSAGES = {
    "sender": (frame(HEARTBEAT, heartbeat(), 10**8), "from rank 100000000 to rank 0"),
    "receiver": (frame(MAIL, b"", 1, -1), "from rank 1 to rank -1"),
    "another's goodbye": (frame(GOODBYE), "from rank 0 to rank 0"),
    "kind": (frame(99, b"", 1), "the kind 99"),
    "length": (HEADER.pack(b"RNG2", MAIL, 1, 0, 2**64 - 1), "too long"),
    "short heartbeat": (frame(HEARTBEAT, b"abc", 1), "3 bytes, not 48"),
    "wait": (frame(HEARTBEAT, heartbeat(math.nan), 1), "has waited nan"),
    "operation": (frame(HEARTBEAT, heartbeat(last_call=call(op=3)), 1), "the operation 3"),
    "type": (frame(CALLS, call() + call(dtype=-1), 1), "the type -1"),
    "half a call": (frame(CALLS, call()[:12], 1), "12 bytes, not 24"),
    "empty failure": (frame(FAILURE, b"", 1), "0 fields"),
    "status": (frame(FAILURE, pack(bytes(4), b"all is well", b""), 1), "the status 0"),
}


@pytest.mark.parametrize("name", BAD_MESSAGES)
def test_a_bad_message_from_a_member_ends_the_job_and_is_named(name):
    port = jobs.free_port()
    first = start(0, port, RINGLET_KEY=KEY)
    connection, challenge = connect(port)
    with connection:
        connection.sendall(signed(HELLO, hello(), challenge))
        assert [receive(connection)[0] for _ in range(2)] == [WELCOME, START]
        connection.sendall(BAD_MESSAGES[name][0])
        stderr = harness.finish(first, status=1, timeout=30).stderr
    assert "the test sent a bad message" in stderr and BAD_MESSAGES[name][1] in stderr


def test_a_store_that_talks_nonsense_is_named():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        torchrun = {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": "True"}
        rank = start(1, server.getsockname()[1], **torchrun)
        with server.accept()[0] as connection:
            connection.sendall(b"\xff" * 64)
            assert "another program has the port" in harness.finish(rank, status=1).stderr
