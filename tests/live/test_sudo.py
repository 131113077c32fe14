"""`sudo gpuhandle-trace -- COMMAND`, typed by a real user at a real terminal."""

import fcntl
import os
import pwd
import re
import termios

import pytest

import harness
from harness.isolation import PublicFolder, with_mounts

USER = pwd.getpwnam("nobody")
AS_USER = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--init-groups"]


@pytest.fixture
def public():
    return PublicFolder()


class Terminal:
    """Runs a command as USER. Its sudo rule exists only in a mount namespace of its own."""

    def __init__(self, public, *command, sudo_pty=True):
        rules = public.path / "sudoers"
        settings = f"Defaults !fqdn, !syslog, {'' if sudo_pty else '!'}use_pty"
        rules.write_text(f"{settings}\n{USER.pw_name} ALL=(root) NOPASSWD: {harness.TRACER}\n")
        rules.chmod(0o440)
        sudo = [harness.need_program("sudo"), "-n", harness.TRACER]
        self.screen = ""
        self.keyboard, line = os.openpty()
        os.set_blocking(self.keyboard, False)
        self.process = harness.Process(
            *with_mounts(f"mount --bind {rules} /etc/sudoers"),
            *[*AS_USER, *sudo, *command],
            **dict.fromkeys(("stdin", "stdout", "stderr"), line),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            cwd=public.path,
            env={"TERM": "xterm", "NO_COLOR": None},
        )
        os.close(line)

    def __del__(self):
        if hasattr(self, "keyboard"):
            os.close(self.keyboard)

    def read(self):
        try:
            while data := os.read(self.keyboard, 65536):
                self.screen += data.decode(errors="replace").replace("\r", "")
        except OSError:
            pass  # Nothing more for now, or the other end is closed.
        return self.screen

    def expect(self, pattern):
        return harness.wait_until(
            lambda: re.search(pattern, self.read(), re.MULTILINE),
            lambda: f"{pattern!r} in {self.screen!r}",
        )

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def wait(self):
        harness.wait_until(lambda: (self.read(), self.process.returncode)[1] is not None, self.read)
        self.read()
        return self.process.returncode


def test_command_runs_as_the_invoking_user(public):
    script = (
        'echo "is $(id -u) $(id -ru) $(id -G) $USER $HOME"; grep CapEff /proc/self/status; exit 7'
    )
    terminal = Terminal(public, "--", "sh", "-c", script)
    assert terminal.wait() == 7, terminal.screen
    uid, gid = USER.pw_uid, USER.pw_gid
    terminal.expect(f"^is {uid} {uid} {gid} {USER.pw_name} {USER.pw_dir}$")
    terminal.expect(r"^CapEff:\s+0+$")


@pytest.mark.parametrize("sudo_pty", [False, True])
def test_command_has_the_terminal(public, sudo_pty):
    script = 'test -t 0 -a -t 1 -a -t 2 && echo ready && read -r word </dev/tty && echo "got $word"'
    terminal = Terminal(public, "--", "sh", "-c", script, sudo_pty=sudo_pty)
    terminal.expect("^ready$")
    terminal.type("hello\n")
    terminal.expect("^got hello$")
    assert terminal.wait() == 0


@pytest.mark.parametrize("sudo_pty", [False, True])
def test_control_c_reaches_the_command_once(public, sudo_pty):
    script = 'trap "echo interrupted" INT; echo ready; until read -r word; do :; done; exit 3'
    terminal = Terminal(public, "--", "sh", "-c", script, sudo_pty=sudo_pty)
    terminal.expect("^ready$")
    terminal.type("\x03")
    terminal.expect("interrupted$")
    terminal.type("\n")
    assert terminal.wait() == 3
    assert terminal.screen.count("interrupted") == 1


def test_control_c_ends_the_command_and_the_summary_follows(public):
    terminal = Terminal(public, "--json", "--", "sh", "-c", "echo ready; exec cat")
    terminal.expect("^ready$")
    terminal.type("\x03")
    assert terminal.wait() == 130
    assert '"type":"summary"' in terminal.screen.splitlines()[-1]


def test_report_is_coloured_and_the_recording_is_the_users(public):
    program = public.copy(harness.built("demo/double_close"))
    terminal = Terminal(public, "--record", "recording", "--", program)
    assert terminal.wait() == 0
    terminal.expect(r"\x1b\[[\d;]+m.*use-after-unpin")
    tracer = public.copy(harness.TRACER)
    replayed = harness.run(*AS_USER, tracer, "replay", public.path / "recording")
    assert "use-after-unpin" in replayed.stdout and "\x1b" not in replayed.stdout, replayed


@pytest.mark.parametrize("target", [["--", "true"], ["-p", "SELF"]], ids=["launch", "attach"])
def test_without_root_it_says_what_to_do(public, target):
    harness.need_root()
    job = harness.Process(*AS_USER, "cat")
    words = [job.pid if word == "SELF" else word for word in target]
    no_daemon = {"GPUHANDLE_SOCKET": public.path / "socket"}
    done = harness.run(*AS_USER, public.copy(harness.TRACER), *words, env=no_daemon)
    assert done.returncode == 125
    (sentence,) = done.stderr.splitlines()
    assert "root" in sentence and "sudo" in sentence
