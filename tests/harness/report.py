"""The tool's JSON Lines output, parsed. Every test reads it through parse_lines()."""

import json

from . import schema

# A report is parsed again at each look, but its lines need checking only once.
_valid: set[int] = set()


def parse_lines(text: str) -> list[dict]:
    """The whole lines of --json output, each checked against the schema."""
    lines = []
    for line in text.split("\n")[:-1]:
        lines.append(json.loads(line))
        if hash(line) not in _valid:
            schema.check(lines[-1])
            _valid.add(hash(line))
    return lines


def functions(stack: list[dict]) -> list[str | None]:
    return [frame.get("function") for frame in stack]


class Report:
    """A view of `text`, which a subclass may keep up to date."""

    def __init__(self, text: str):
        self.text = text

    def __repr__(self) -> str:
        return self.text[-8000:]

    @property
    def lines(self) -> list[dict]:
        return parse_lines(self.text)

    def of_type(self, name: str) -> list[dict]:
        return [line for line in self.lines if line["type"] == name]

    @property
    def findings(self) -> list[dict]:
        return self.of_type("finding")

    @property
    def kinds(self) -> list[str]:
        return [finding["kind"] for finding in self.findings]

    @property
    def errors(self) -> list[dict]:
        return [finding for finding in self.findings if finding["severity"] == "error"]

    @property
    def libraries(self) -> list[dict]:
        return self.of_type("library")

    @property
    def calls(self) -> list[dict]:
        """What --calls printed."""
        return self.of_type("call")

    @property
    def summary(self) -> dict:
        lines = self.lines
        assert lines and lines[-1]["type"] == "summary", f"no summary at the end: {self!r}"
        return lines[-1]

    def only(self, kind: str) -> dict:
        """The one finding of this kind. There may be findings of other kinds."""
        found = [finding for finding in self.findings if finding["kind"] == kind]
        assert len(found) == 1, f"{len(found)} findings of kind {kind}: {self!r}"
        return found[0]
