"""Checks JSON against dashboards/schema/.

The published schemas let unknown fields and types pass, for the sake of later releases. Here those
fail, so that nothing is printed or recorded that the schemas do not describe.
"""

import functools
import itertools
import json
from pathlib import Path
from typing import Callable

import fastjsonschema

from .paths import ROOT

# An endurance run repeats the same few shapes millions of times.
RECORDING_LINES = 20_000


@functools.cache
def load(name: str) -> dict:
    """The schema `output` or `recording`."""
    return json.loads((ROOT / f"dashboards/schema/{name}.schema.json").read_text())


def _closed(schema):
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    return closed | {"additionalProperties": False} if "properties" in schema else closed


@functools.cache
def _validator(name: str, line_type: str) -> Callable[[dict], None]:
    schema = load(name)
    types = [case["if"]["properties"]["type"]["const"] for case in schema["allOf"]]
    assert line_type in types, f"dashboards/schema/{name}.schema.json has no type {line_type!r}"
    definitions = _closed(schema["definitions"])
    return fastjsonschema.compile(
        {"$schema": schema["$schema"], "definitions": definitions} | definitions[line_type]
    )


def check(line: dict, name: str = "output") -> dict:
    """Returns the line, which is valid."""
    assert line["v"] == 1, line
    try:
        _validator(name, line["type"])(line)
    except fastjsonschema.JsonSchemaValueException as error:
        problem = f"dashboards/schema/{name}.schema.json: {error.message}"
        raise AssertionError(f"{problem}\n{json.dumps(line)[:2000]}") from None
    return line


def check_recording(path: Path | str) -> None:
    """Of a file that --record wrote. It may be cut off."""
    with open(path, "rb") as file:
        for text in itertools.islice(file, RECORDING_LINES):
            if text.endswith(b"\n"):
                check(json.loads(text), "recording")
