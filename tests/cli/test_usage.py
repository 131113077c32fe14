"""The command line: help, version and bad usage."""

import re

import harness
import pytest

SUBCOMMANDS = ["replay", "criu", "handles", "findings", "report", "explain", "doctor"]


def test_version():
    result = harness.tool("--version")
    assert result.returncode == 0 and re.fullmatch(r"gpuhandle-trace \d+\.\d+\.\d+\n", result.stdout)


@pytest.mark.parametrize("command", SUBCOMMANDS)
def test_each_subcommand_has_its_own_help(command):
    result = harness.tool(command, "--help")
    assert result.returncode == 0 and result.stdout.startswith(f"Usage: gpuhandle-trace {command} ")
    assert "--cgroup" not in result.stdout
    assert f"\n  {command} " in harness.tool("--help").stdout


def test_the_manual_has_every_option():
    helps = [harness.tool(*words, "--help").stdout for words in [[], *([c] for c in SUBCOMMANDS)]]
    manual = (harness.ROOT / "docs/usage.md").read_text()
    options = set(re.findall(r"--[a-z][a-z-]+", "".join(helps)))
    assert len(options) > 20 and [option for option in options if option not in manual] == []


@pytest.mark.parametrize(
    "words, message",
    [
        ("", "nothing to trace"),
        ("--", "nothing to trace"),
        ("--nonsense", "unknown or ambiguous option --nonsense"),
        ("-z", "unknown option -z"),
        ("--json=yes --all", "--json takes no value"),
        ("./solver", "gpuhandle-trace -- ./solver"),
        ("1234", "use -p PID"),
        ("-p", "-p needs a value"),
        ("-p solver", 'not "solver"'),
        ("-p 0", 'not "0"'),
        ("-p 1,-2", 'not "-2"'),
        ("-p 99999999999", 'not "99999999999"'),
        ("-p ,", 'not ","'),
        ("-p 2147483647 -- true", "only one of"),
        ("-o -- true", '--output needs a value (FILE) before "--"'),
        ("-o a -o b -- true", "given twice"),
        ("--duration 0 -- true", "seconds above 0"),
        ("--duration nan -- true", "seconds above 0"),
        ("--duration 5m -- true", "seconds above 0"),
        ("--error-exitcode 256 -- true", "from 0 to 255"),
        ("--error-on leak,leek -- true", '"leek" is not a kind'),
        ("--stacks deep -- true", "takes auto|full"),
        ("--on-fault sto -- true", "takes report|stop"),
        ("--buffer 0 -- true", "from 1 to 2048"),
        ("--background -- true", "--background does not apply to tracing"),
        ("replay", "name a recording"),
        ("replay --duration 1 -", "--duration does not apply to replay"),
        ("replay -o out.%x -", "has %x"),
        ("replay -o out% -", "has %;"),
        ("replay --record - -", "both go to standard output"),
        ("replay -o no/such/folder -", "cannot write the report to no/such/folder"),
        ("criu", "criu's own arguments"),
        ("handles", "-p PID"),
        ("findings 42", "--job ID"),
        ("explain leak crash", "one kind"),
        ("report --format pdf a", "takes html|perfetto|sarif"),
    ],
)
def test_bad_usage_is_one_line_and_status_125(words, message, tmp_path):
    result = harness.tool(*words.split(), cwd=tmp_path)
    assert result.returncode == 125 and result.stdout == ""
    assert result.stderr.startswith("gpuhandle-trace: ") and result.stderr.count("\n") == 1
    assert message in result.stderr


@pytest.mark.parametrize("words", ["--json replay -", "replay - --json", "replay --json -- -"])
def test_options_may_stand_anywhere(words):
    assert harness.Report(harness.tool(*words.split()).stdout).summary["calls"] == 0
