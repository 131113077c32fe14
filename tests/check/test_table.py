"""The API table against the real libcuda's exports, cuda.h and libfabric's headers."""

import re
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from harness import coverage_page

LIFE_WORDS = re.compile(
    r"Create|Destroy|Alloc(?!ation|Node)|Free(?!Node)|Release|Retain|Load(?!ing|ed)|Unload|Open"
    r"|Close|Import|Export|[Rr]egister|Map(?!ped|Flags|Encode|Replace)|Unmap|Bind|Unbind|Reserve"
    r"|Instantiate|Clone$|Attach$|Detach$|CtxReset$"
)
HANDLE_OUTPUT = re.compile(
    r"CU(context|greenCtx|stream|event|module|library|function|kernel|graph|graphExec|array"
    r"|mipmappedArray|memoryPool|texObject|surfObject|externalMemory|externalSemaphore|linkState"
    r"|memGenericAllocationHandle|userObject|texref|surfref|graphicsResource|devResourceDesc) ?\*"
)
NARROW = re.compile(r"(unsigned int|int|unsigned|CUdevice|CUdeviceptr_v1|CU\w*(Type|ttribute|ID)"
                    r"|CUmem_advise|CUprocessState|CUmemPool_attribute)$")
# A struct's field has no parameter of its own.
FIELDS = {"srcMemoryType", "dstMemoryType", "file", "extSem"}


def base_name(symbol: str) -> str:
    return re.sub(r"(_v\d)?(_pt(sz|ds))?$", "", symbol)


def exports_of(library: Path) -> list[str]:
    listing = subprocess.run(["nm", "-D", "--defined-only", library], check=True,
                             capture_output=True, text=True).stdout
    return re.findall(r" T (cu[A-Z]\w+)", listing)


def compile_c(source: str, *flags, output: Path | None = None) -> str:
    command = ["cc", "-w", *flags, "-x", "c", "-", *(["-o", output] if output else ["-E", "-P"])]
    return subprocess.run(command, input=source, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def prototypes(cuda_toolkit) -> dict[str, list[tuple[str, str]]]:
    """Each exported name's parameters as (type, name): old variants, then today's."""
    found = {}
    for define in ("__CUDA_API_VERSION_INTERNAL", "CUDA_API_PER_THREAD_DEFAULT_STREAM", "NDEBUG"):
        text = compile_c("#include <cuda.h>", f"-I{cuda_toolkit.include}", f"-D{define}")
        for name, parameters in re.findall(r"CUresult\s+(cu\w+)\s*\(([^()]*)\)\s*;", text):
            pairs = [re.fullmatch(r"\s*(.*?)\s*(\w+)\s*", p, re.S) for p in parameters.split(",")]
            found[name] = [(pair[1], pair[2]) for pair in pairs if pair[1]]
    return found


def test_each_export_that_makes_or_ends_a_handle_is_covered(real_libcuda, prototypes):
    exports = exports_of(real_libcuda)
    probed = {row["symbol"] for row in coverage_page.table(*exports)}
    unprobed = {row["name"] for row in coverage_page.table() if row["unprobed"]}
    patterns = [name for names in coverage_page.LEFT_OUT.values() for name in names]

    def matters(symbol: str) -> bool:
        types = [kind for kind, _ in prototypes.get(symbol, []) if "const" not in kind]
        return bool(LIFE_WORDS.search(base_name(symbol)) or any(map(HANDLE_OUTPUT.match, types)))

    wanted = [symbol for symbol in exports if matters(symbol)]
    missing = [
        symbol
        for symbol in wanted
        if symbol not in probed
        and base_name(symbol) not in unprobed | {"cuCtxPopCurrent"}
        and not any(fnmatchcase(base_name(symbol), pattern) for pattern in patterns)
    ]
    assert len(wanted) > 150
    assert missing == []


def test_each_variant_of_a_watched_function_is_probed(real_libcuda):
    exports = exports_of(real_libcuda)
    rows = coverage_page.table(*exports)
    names = {row["name"] for row in rows}
    skipped = {s for s in exports if base_name(s) in names} - {row["symbol"] for row in rows}
    # These take the 32-bit structs of CUDA 3.1, which no 64-bit program can fill.
    assert skipped == {"cuMemcpy2D", "cuMemcpy2DUnaligned", "cuMemcpy2DAsync", "cuMemcpy3D",
                       "cuMemcpy3DAsync"}


def mismatches(row: dict, parameters: list[tuple[str, str]], current: bool):
    for arg in row["args"]:
        if arg["parameter"] >= len(parameters):
            yield f"{arg['name']} is past the last parameter"
            continue
        kind, name = parameters[arg["parameter"]]
        is_field = arg["name"] in FIELDS or (arg["offsets"] and name != arg["name"])
        if is_field:
            continue
        renamed = not current and name.lower().startswith(arg["name"].lower()[:4])
        if name != arg["name"] and not renamed:
            yield f"{arg['name']} is {name}"
        if arg["output"] and not kind.endswith("*"):
            yield f"{name} is no pointer"
        if arg["by_value"] != (kind in ("CUipcMemHandle", "CUipcEventHandle")):
            yield f"{name} is a {kind}"
        value = kind.removesuffix("*").strip() if arg["output"] else kind
        if not arg["block"] and arg["width"] != (4 if NARROW.match(value) else 8):
            yield f"{name}, a {kind}, is not {arg['width']} bytes"


def test_arguments_match_cuda_h(libcuda_595, prototypes):
    exports = exports_of(libcuda_595)
    rows = [row for row in coverage_page.table(*exports) if row["symbol"] in prototypes]
    problems = [
        f"{symbol}: {problem}"
        for symbol, row in ((row["symbol"], row) for row in rows)
        for problem in mismatches(row, prototypes[symbol], f"{symbol}_v2" not in exports)
    ]
    assert len(rows) > 300
    assert problems == []


def test_a_recording_reads_back_every_variant():
    """A recording has the name without its suffix, which stands for the newest variant."""
    rows = coverage_page.table()
    names = lambda row: {arg["name"] for arg in row["args"]}
    newest = {row["name"]: row for row in rows}
    assert [row["name"] for row in rows if not names(row) <= names(newest[row["name"]])] == []


def numbers_from_c(tmp_path: Path, includes: str, expressions: list[str], *flags) -> list[int]:
    prints = "".join(f'printf("%zu\\n", (size_t)({text}));' for text in expressions)
    source = f"#include <stdio.h>\n#include <stddef.h>\n{includes}\nint main(void){{{prints}}}"
    compile_c(source, *flags, output=tmp_path / "numbers")
    return list(map(int, subprocess.check_output([tmp_path / "numbers"]).split()))


def field_offsets(fields: dict[tuple[str, str], str]) -> list[int]:
    rows = {row["name"]: row for row in coverage_page.table()}
    args = [next(a for a in rows[fn]["args"] if a["name"] == name) for fn, name in fields]
    return [max(arg["offsets"]) for arg in args]


def test_cuda_struct_offsets(tmp_path, cuda_toolkit):
    sides = ["srcMemoryType", "srcDevice", "dstMemoryType", "dstDevice"]
    copies = {"cuMemcpy2D": "2D", "cuMemcpy3D": "3D", "cuMemcpy3DPeer": "3D_PEER"}
    fields = {(fn, f): f"CUDA_MEMCPY{kind}, {f}" for fn, kind in copies.items() for f in sides} | {
        ("cuLaunchKernelEx", "hStream"): "CUlaunchConfig, hStream",
        ("cuGraphAddMemAllocNode", "dptr"): "CUDA_MEM_ALLOC_NODE_PARAMS, dptr",
        ("cuGraphAddMemAllocNode", "bytesize"): "CUDA_MEM_ALLOC_NODE_PARAMS, bytesize",
        ("cuExternalMemoryGetMappedBuffer", "size"): "CUDA_EXTERNAL_MEMORY_BUFFER_DESC, size",
        ("cuMulticastCreate", "size"): "CUmulticastObjectProp, size",
    }
    expressions = [f"offsetof({field})" for field in fields.values()]
    actual = numbers_from_c(tmp_path, "#include <cuda.h>", expressions, f"-I{cuda_toolkit.include}")
    assert field_offsets(fields) == actual


def test_libfabric_slots(tmp_path):
    """Each inline function, as the header defines it, calls the slot that its row names."""
    headers = ["fabric", "fi_domain", "fi_endpoint", "fi_cm", "fi_rma", "fi_tagged", "fi_atomic"]
    includes = "".join(f"#include <rdma/{name}.h>\n" for name in headers)
    text = compile_c(includes)
    rows = [row for row in coverage_page.table() if row["table"]]
    expressions, expected = [], []
    for row in rows:
        definition = rf"\b{row['name']}\s*\(struct (\w+) \*(\w+)[^{{;]*\{{(.*?)\n\}}"
        body = re.search(definition, text, re.S)
        if row["name"] in ("fi_setname", "fi_getname"):
            owner, path, slot = "fid_ep", "cm", row["name"][3:]
        else:
            owner = body[1]
            path, slot = re.findall(rf"{body[2]}->([\w.]+)->(\w+)\(", body[3])[-1]
        table = f"__typeof__(*((struct {owner} *)0)->{path})"
        expressions += [f"offsetof(struct {owner}, {path})", f"offsetof({table}, {slot}) / 8 - 1"]
        least, most = row["sizes"]
        expressions += [f"sizeof({table}) >= {least} && sizeof({table}) <= {most}"]
        expected += [(row["name"], value) for value in (row["table"], row["slot"], 1)]
    actual = numbers_from_c(tmp_path, includes, expressions)
    assert len(rows) > 60
    assert [(name, value) for (name, _), value in zip(expected, actual)] == expected


def test_the_coverage_page_is_current():
    assert coverage_page.PAGE.read_text() == coverage_page.render(), "run make coverage-page"
