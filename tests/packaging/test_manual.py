"""The man pages and the completion keep up with the programs."""

import re

import harness
import pytest

PACKAGING = harness.ROOT / "packaging"
PAGES = {"gpuhandle-trace": "gpuhandle-trace.1", "gpuhandled": "gpuhandled.8"}


def help_of(program, *words):
    done = harness.run(harness.built(program), *words, "--help")
    assert done.returncode == 0, done
    return done.stdout


def options_of(program, *words):
    found = re.findall(r"^ +(?:-., )?(--[a-z-]+)", help_of(program, *words), re.M)
    assert "--help" in found
    return found


def subcommands(program):
    listing = re.search(r"^Subcommands:\n(.*?)\n\n", help_of(program), re.M | re.S)
    return re.findall(r"^  (\w+)", listing[1], re.M) if listing else []


def entries(page):
    """The first line of each item of the page, as plain text."""
    tags = re.findall(r"^\.T[PQ]\n(.*)", (PACKAGING / "man" / page).read_text(), re.M)
    return re.sub(r"\\f.|\\|^\.\w+ ", "", "\n".join(tags), flags=re.M)


def complete(program, *words, cwd=None):
    script = """
        source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        "$(complete -p "${1##*/}" | cut -d ' ' -f 3)" "$1"; printf '%s\\n' "${COMPREPLY[@]}"
    """
    done = harness.run("bash", "-c", script, PACKAGING / "completion.bash", harness.built(program), *words, cwd=cwd)
    assert done.stderr == ""
    return [line for line in done.stdout.splitlines() if line]


@pytest.mark.parametrize("page", sorted(path.name for path in (PACKAGING / "man").iterdir()))
def test_page_formats_without_a_warning(page):
    done = harness.run(harness.need_program("groff"), "-man", "-ww", "-Tutf8", PACKAGING / "man" / page)
    assert done.stderr == "" and "NAME" in re.sub(".\b", "", done.stdout)


@pytest.mark.parametrize("program", PAGES)
def test_page_has_an_entry_for_every_option_and_no_other(program):
    names = subcommands(program)
    options = {option for words in [[], *([name] for name in names)] for option in options_of(program, *words)}
    assert set(re.findall(r"--[a-z][a-z-]+", entries(PAGES[program]))) == options
    assert set(names) <= set(re.findall(r"^\w+", entries(PAGES[program]), re.M))


def test_configuration_page_has_every_key():
    serve = harness.ROOT / "daemon/serve"
    keys = re.findall(r'\{ "\w+", "(\w+)", [A-Z]', (serve / "config.c").read_text())
    cluster = re.findall(r'\{ "(\w+)", AT|key, "(\w+)"', (serve / "cluster/settings.c").read_text())
    keys += ["".join(groups) for groups in cluster]
    assert len(keys) > 20
    assert set(re.findall(r"^(\w+) =", entries("gpuhandled.conf.5"), re.M)) == set(keys)


@pytest.mark.parametrize("program", PAGES)
def test_completion_offers_every_option(program):
    for words in [[], *([name] for name in subcommands(program))]:
        assert complete(program, *words, "--") == options_of(program, *words)


@pytest.mark.parametrize(
    "words, expected",
    [
        (["re"], ["replay", "report"]),
        (["--probes", ""], ["safe", "full"]),
        (["--probes", "="], ["safe", "full"]),
        (["report", "--format", "=", "s"], ["sarif"]),
        (["explain", "double"], ["double-unmap", "double-release"]),
        (["--error-on", "leak,cr"], ["leak,crash"]),
        (["--json", "replay", "ru"], ["run 1.jsonl"]),
        (["-o", "ru"], ["run 1.jsonl"]),
        (["--duration", ""], []),
        (["criu", "--", "d"], ["dump"]),
        (["--", "ls", "--js"], []),
    ],
)
def test_completion_of_values(words, expected, tmp_path):
    (tmp_path / "run 1.jsonl").touch()
    assert complete("gpuhandle-trace", *words, cwd=tmp_path) == expected
