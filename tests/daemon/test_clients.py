"""Slow, dead, malformed and flooding clients cost nobody else anything."""

import contextlib
import json
import os
import signal
import socket

import harness

FLOOD = """
import socket, sys
print("flooding", flush=True)
while True:
    with socket.socket(socket.AF_UNIX) as client:
        try:
            client.connect(sys.argv[1])
            client.sendall(b'{"v":1,"type":"trace-all"}\\n')
            client.recv(1)
        except OSError:
            pass
"""


def connect(daemon) -> socket.socket:
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(harness.TIMEOUT)
    client.connect(str(daemon.socket))
    return client


def answer(client: socket.socket) -> dict:
    return json.loads(client.makefile("rb").readline())


def test_bad_requests(daemon, alice):
    cases = {
        b"GET / HTTP/1.1\r\n": "does not understand",
        b'{"v":2,"type":"findings"}\n': "speaks version 1",
        b'{"v":1,"type":"write","path":"x"}\n': "not one that it knows",
        b'{"v":1,"type":"handles","pids":[-1]}\n': "above 0",
        b'{"v":1,"type":"findings"}\n' * 2: "one line",
        b"[" * 100_000: "less than 16384 bytes",
    }
    for request, complaint in cases.items():
        with connect(daemon) as client:
            with contextlib.suppress(BrokenPipeError):
                client.sendall(request)
            assert complaint in answer(client)["message"]
    assert alice.ask("findings").summary


def test_descriptors_are_not_taken(daemon):
    before = len(os.listdir(f"/proc/{daemon.process.pid}/fd"))
    with connect(daemon) as client, open(os.devnull) as file:
        with contextlib.suppress(PermissionError):
            socket.send_fds(client, [b'{"v":1,"type":"findings"}\n'], [file.fileno()])
            assert answer(client)["type"] == "error"
    harness.wait_until(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) <= before, "that")


def test_client_limits(start_daemon, alice, bob, served, advance):
    start_daemon("watch = requests\nmax_clients = 3\nmax_clients_per_user = 2")
    jobs = {user: advance(user.start(served, "fault"), "start") for user in (alice, bob)}
    traces = [alice.trace("-p", jobs[alice].pid).ready() for _ in range(2)]
    assert "at most 2 clients of one user" in alice.tool("findings").stderr
    bob.trace("-p", jobs[bob].pid).ready()
    assert "at most 3 clients;" in bob.tool("findings").stderr

    traces[0].detach()
    assert bob.ask("findings").summary


def test_silent_and_flooding_clients(daemon, alice, bob, served):
    with contextlib.ExitStack() as stack:
        for _ in range(50):
            stack.enter_context(connect(daemon)).sendall(b'{"v":1,')
        flood = bob.start("/usr/bin/python3", "-c", FLOOD, daemon.socket)
        flood.expect("flooding")
        trace = alice.trace("--", served, "fault")
        trace.process.close_stdin()
        assert trace.wait().kinds == ["double-release"] and trace.summary["lost"] == 0
        assert flood.returncode is None


def test_stopped_client_loses_only_its_own_events(daemon, alice, bob, served, advance):
    job = advance(alice.start(served, "busy"), "start")
    slow = alice.trace("-p", job.pid).ready()
    slow.process.send_signal(signal.SIGSTOP)
    advance(job, "calm")
    other = bob.trace("--", served, "fault")
    other.process.close_stdin()
    assert other.wait().kinds == ["double-release"]

    slow.process.send_signal(signal.SIGCONT)
    slow.process.wait_for(lambda: "did not keep up with gpuhandled" in slow.text, "the loss")
    job.close_stdin()
    assert slow.wait().kinds == ["double-release"] and slow.summary["lost"] > 0
