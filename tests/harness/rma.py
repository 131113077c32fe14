"""Drives tests/live/programs/rma_peer.c."""

from .process import Process


class Peer:
    def __init__(self, process: Process):
        self.process = process
        self._commands = 0
        process.expect("^up$")

    def do(self, command: str) -> str:
        if not self._commands:
            self.process.send()
        self._commands += 1
        self.process.send(command)
        return self.process.expect(rf"^{self._commands} (\S*) done$")[1]


def introduce(writer: Peer, target: Peer, both_ways: bool = True) -> None:
    names = writer.do("name"), target.do("name")
    writer.do(f"meet {names[1]}")
    if both_ways:
        target.do(f"meet {names[0]}")


def use_legally(writer: Peer, target: Peer, key: int) -> None:
    """The target closes the region as soon as the data has arrived."""
    target.do(f"share {key}")
    writer.do(f"write {key}")
    target.do(f"await {key}")
    target.do(f"retire {key}")
