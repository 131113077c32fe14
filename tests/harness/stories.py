"""Recordings written by script, for the tests of what is drawn from them."""

import json
import zlib
from pathlib import Path

HOSTILE = "</script><img src=x onerror=alert(1)>"
START = 1_767_607_200_000_000_000  # 2026-01-05 10:00 UTC
US, MS, SECOND = 10**3, 10**6, 10**9
DEVICE = 0x7F3A00000000
SIGSEGV = 11


def stack(*places: str) -> list[dict]:
    """Each place is "module function file:line", or "module offset" for stripped code."""
    frames = []
    for place in places:
        module, function, *source = place.split()
        frame = {"address": hex(0x7F0000000000 + zlib.crc32(place.encode())), "module": module}
        if not source:
            frames.append(frame | {"offset": function})
            continue
        file, line = source[0].split(":")
        frame = {"python": True} if module == "python" else frame
        frames.append(frame | {"function": function, "file": file, "line": int(line)})
    return frames


class Story:
    def __init__(self):
        self.lines: list[dict] = []
        self.now = START

    def add(self, kind: str, after: int = 20 * US, **fields) -> None:
        self.now += after
        self.lines.append({"v": 1, "type": kind, "time": self.now} | fields)

    def process(self, pid: int, comm: str, host: str = "n1", **identity) -> "Thread":
        self.add("process", host=host, pid=pid, comm=comm, history="complete", **identity)
        return Thread(self, host, pid, pid)

    def save(self, path: Path) -> Path:
        path.write_text("".join(json.dumps(line) + "\n" for line in self.lines))
        return path


class Thread:
    def __init__(self, story: Story, host: str, pid: int, tid: int):
        self.story, self.host, self.pid, self.tid = story, host, pid, tid

    def add(self, kind: str, **fields) -> None:
        self.story.add(kind, **{"host": self.host, "pid": self.pid, "tid": self.tid} | fields)

    def sibling(self, tid: int, name: str) -> "Thread":
        thread = Thread(self.story, self.host, self.pid, tid)
        thread.add("thread", name=name)
        return thread

    def call(self, fn: str, frames=(), ret: int = 0, after: int = 20 * US, **args) -> None:
        self.add("call", fn=fn, args=args, ret=ret, stack=list(frames), after=after)

    def toggle(self, ret: int = 0) -> None:
        fields = {"tid": 0, "action": "toggle", "fn": "cuda-checkpoint --toggle", "caller": 900}
        self.add("checkpoint", after=SECOND, **fields)
        self.add("checkpoint", after=300 * MS, finished=True, ret=ret, **fields)

    def crash(self, frames: list[dict], address: int) -> None:
        self.add("crash", signal=SIGSEGV, code=1, address=address, address_state="unmapped", stack=frames)
        self.add("exit", tid=0, signal=SIGSEGV)

    def start_cuda(self, version: str = "550.54.15") -> None:
        self.add("library", library="cuda", path=f"/usr/lib64/libcuda.so.{version}", version=version)
        self.call("cuCtxCreate", pctx=0x5000)


def in_fabric(*places: str) -> list[dict]:
    """Both of the threads release through one callback."""
    return stack(
        "libfabric.so.1 cuda_gdrcopy_dev_unregister hmem_cuda_gdrcopy.c:394",
        "libfabric.so.1 cxip_do_unmap cxip_iomm.c:158",
        "libfabric.so.1 util_mr_free_entry util_mr_cache.c:112",
        *places,
    )


def gdrcopy(ranks: int = 8) -> Story:
    story = Story()
    mains = [
        story.process(4100 + rank, "solver", f"nid{1 + rank // 4:03}", rank=rank, job="88213")
        for rank in range(ranks)
    ]
    setup = stack("libfabric.so.1 cuda_gdrcopy_dev_register hmem_cuda_gdrcopy.c:341", "solver setup solver.c:31")
    progress = in_fabric("libfabric.so.1 cxip_cq_progress cxip_cq.c:204", "libnvshmem.so proxy_loop proxy.c:41")
    teardown = in_fabric("libfabric.so.1 cxip_rma_common cxip_rma.c:611", "solver teardown solver.c:88")
    pin = {"g": 0x10, "handle": 0x7E1AD90}
    mapping = pin | {"va": 0x7F3B00000000, "size": 65536}
    for main in mains:
        main.add("library", library="gdrapi", path="/opt/ucx/lib/libgdrapi.so.2", build_id="9f41c2")
        main.call("gdr_open", ret=0x10)
        main.call("gdr_pin_buffer", setup, addr=DEVICE, size=65536, **pin)
        main.call("gdr_map", setup, **mapping)
    story.now += 94 * SECOND
    for main in mains:
        proxy = main.sibling(main.pid + 43, "proxy")
        proxy.call("gdr_unmap", progress, **mapping)
        proxy.call("gdr_unpin_buffer", progress, **pin)
        main.call("gdr_unmap", teardown, ret=22, after=2100 * US, **mapping)
    mains[1].call("gdr_unpin_buffer", teardown, ret=22, g=0x10, handle=0x7E1B000)
    mains[0].add("enter", fn="cxil_unmap", args={"md": 0}, stack=teardown[1:])
    mains[0].crash(stack("libcxi.so.1 0x6f2a") + teardown[1:], 0x18)
    return story


def toggle_after_restore() -> Story:
    story = Story()
    exporter, importer = (story.process(200 + rank, "python3", rank=rank) for rank in (0, 1))
    token, address = "ab" * 64, DEVICE + 2**30
    for rank in exporter, importer:
        rank.start_cuda()
    exporter.call("cuMemAlloc", stack("libnccl.so.2 allocate alloc.h:70"), dptr=DEVICE, bytesize=2**21)
    exporter.call("cuIpcGetMemHandle", stack("libnccl.so.2 p2pSendSetup p2p.cc:212"), pHandle=token, dptr=DEVICE)
    importer.call("cuIpcOpenMemHandle", stack("libnccl.so.2 p2pMap p2p.cc:260"), pdptr=address, handle=token)
    importer.toggle()
    importer.add("dump", tid=0, after=SECOND)
    importer.add("exit", tid=0, signal=9, after=SECOND)
    story.now += 3600 * SECOND
    restored = story.process(301, "python3", "n2", rank=1)
    restored.add("restore", tid=0, old_host="n1", old_pid=201, history="complete")
    restored.toggle(ret=1)
    restored.sibling(305, "cuda-EvtHandlr").crash(stack("libcuda.so.1 0x2c41d0"), address)
    return story


def replay_after_restore() -> Story:
    story = Story()
    old = story.process(400, "cricket-rpc")
    old.start_cuda()
    old.call("cuModuleLoadData", stack("cricket-rpc load_module module.c:55"), module=0x6100, image=0x9000)
    old.add("dump", tid=0, after=SECOND)
    old.add("exit", tid=0, status=0)
    new = story.process(500, "cricket-rpc")
    new.add("restore", tid=0, old_host="n1", old_pid=400, history="complete", replayed=True)
    new.start_cuda()
    new.call("cuModuleGetFunction", stack("cricket-rpc replay_call restore.c:310"), ret=400, hmod=0x6100)
    new.crash(stack("cricket-rpc print_record restore.c:122", "cricket-rpc main main.c:9"), 0x55AA0000)
    return story


def pool_memory() -> Story:
    story = Story()
    julia = story.process(600, "julia", rank=0)
    julia.start_cuda()
    julia.call("cuMemAllocAsync", stack("CUDA.so pool_alloc memory.jl:412"), dptr=DEVICE, bytesize=2**20, hStream=0)
    julia.call("cuIpcGetMemHandle", stack("libmpi.so.40 cuda_getmemhandle common_cuda.c:1006"), ret=1, dptr=DEVICE)
    julia.crash(stack("libmpi.so.40 smcuda_prepare_src btl_smcuda.c:977"), 0x8)
    return story


def pool_destroyed() -> Story:
    story = Story()
    main = story.process(700, "python3.14t")
    main.start_cuda()
    workers = {main.sibling(701 + n, f"worker-{n}"): 0x7000 + 0x100 * n for n in range(3)}
    close = stack("driver.so 0x1a2b", "python close test_pool.py:48")
    for worker, pool in workers.items():
        worker.call("cuMemPoolCreate", stack("driver.so 0x19f0", "python make_pool test_pool.py:31"), pool=pool)
        worker.call("cuMemPoolExportToShareableHandle", pool=pool, handleType=1, file=pool)
    for worker, pool in workers.items():
        worker.add("enter", fn="cuMemPoolDestroy", args={"pool": pool}, stack=close)
    worker.crash(stack("libcuda.so.1 0x31f7c4") + close, 0x40)
    return story


def write_million_calls(path: Path, calls: int = 1_000_000) -> Path:
    """64 ranks. One call in a hundred is a second free, from one of 1,500 deep call sites."""
    sites, ranks = 1500, 64
    story = Story()
    for rank in range(ranks):
        story.process(1000 + rank, "solver", rank=rank)
    for site in range(sites):
        frames = stack(*(f"solver ns::Stage<{site}>::step{n} stage{site}.cc:{n + 1}" for n in range(24)))
        story.lines.append({"v": 1, "type": "stack", "id": site + 1, "frames": frames})
    line = '{"v":1,"type":"call","time":%d,"pid":%d,"tid":%d,"fn":"%s","args":{"dptr":%d%s},"ret":%d,"stack":%d}\n'
    with open(story.save(path), "a") as file:
        for batch in range(calls // 100):
            pid, site, time = 1000 + batch % ranks, 1 + batch % sites, story.now + batch * 10 * MS
            # 50 are allocated, 49 are freed, and the first is freed again.
            addresses = [DEVICE + (batch * 50 + n) * 4096 for n in range(50)]
            steps = [("cuMemAlloc", address, ',"bytesize":4096', 0) for address in addresses]
            steps += [("cuMemFree", address, "", 0) for address in addresses[:49]]
            steps += [("cuMemFree", addresses[0], "", 1)]
            file.writelines(line % (time + (n + 1) * US, pid, pid, *step, site) for n, step in enumerate(steps))
    return path
