"""What tracing costs the job, and whether the tracer keeps up with it."""

import time
from collections import defaultdict
from contextlib import ExitStack

import harness
from rig import BENCH, FAST_DRIVER, Workload, bpftrace, empty_probe, ours, ratios, show, spread

ROUNDS = 5
CALLS = 20_000
SYMBOLS = {
    "create": "cuMemAlloc_v2",
    "release": "cuMemFree_v2",
    "copy": "cuMemcpyHtoDAsync_v2",
    "launch": "cuLaunchKernel",
    "blocking_copy": "cuMemcpyHtoD_v2",
}


def added_times(driver: int, loops: list[str], rival) -> dict[tuple[str, str], list[float]]:
    """The two tracers take turns, each on a new process, so that drift reaches both alike."""
    added = defaultdict(list)
    for _ in range(ROUNDS):
        for name, trace in ("ours", ours), (
            "rival",
            lambda job: rival(job, [SYMBOLS[loop] for loop in loops]),
        ):
            with Workload(harness.real_libcuda(driver)) as job:
                bare = {loop: job.typical(loop, CALLS) for loop in loops}
                with trace(job):
                    for loop in loops:
                        added[name, loop].append(job.typical(loop, CALLS) - bare[loop])
    return added


def lifetimes() -> None:
    for driver, target in (595, "5 or more"), (575, "1 or more"):
        added = added_times(driver, ["create", "release"], bpftrace)
        for loop in "create", "release":
            show(f"{loop} on libcuda {driver}: ns added", spread(added["ours", loop]))
            show(
                "  bpftrace's added time over ours",
                ratios(added["rival", loop], added["ours", loop]),
                target,
            )


def uses() -> None:
    added = added_times(595, ["copy", "launch", "blocking_copy"], empty_probe)
    show("an empty probe on libcuda 595: ns added", spread(added["rival", "launch"]))
    for loop in "copy", "launch", "blocking_copy":
        show(f"{loop} on libcuda 595: ns added", spread(added["ours", loop]))
        show(
            "  over an empty probe's",
            ratios(added["ours", loop], added["rival", loop]),
            "1.5 or less",
        )


def paced() -> None:
    slower = []
    for _ in range(ROUNDS):
        with Workload(harness.real_libcuda(595)) as job:
            bare = job.typical("paced", 5000)
            with ours(job):
                slower.append((job.typical("paced", 5000) / bare - 1) * 100)
    show("one create or release each 50 us: % slower", spread(slower), "under 2")


def bystander() -> None:
    before, during = [], []
    for _ in range(ROUNDS):
        with Workload(harness.real_libcuda(595)) as job, Workload(job.library) as other:
            before.append(other.typical("release", 100 * CALLS))
            with ours(job):
                during.append(other.typical("release", 100 * CALLS))
    show("an untraced process with the same libcuda: time ratio", ratios(during, before), "1")


def attach() -> None:
    library = harness.real_libcuda(595)
    symbols = harness.run(BENCH / "empty_probe", library).stdout.split()
    runs = []
    with Workload(library) as job:
        for _ in range(ROUNDS):
            with ours(job) as tracer:
                runs.append(tracer)
        # Once only, because it takes a minute.
        with bpftrace(job, symbols) as rival:
            pass
    show(
        f"attach to {len(symbols)} functions of libcuda 595: ms",
        spread(run.attach_ms for run in runs),
        "under 300",
    )
    show(
        "  bpftrace's time over ours",
        spread(rival.attach_ms / run.attach_ms for run in runs),
        "10 or more",
    )
    show("detach: ms", spread(run.detach_ms for run in runs))
    show(
        "  bpftrace's time over ours",
        spread(rival.detach_ms / run.detach_ms for run in runs),
        "10 or more",
    )


def flood() -> None:
    for library, loop in (FAST_DRIVER, "churn"), (harness.real_libcuda(595), "launch"):
        with Workload(library) as job, ours(job) as tracer:
            end = time.monotonic() + 30
            while time.monotonic() < end:
                job.time(loop, 1_000_000)
        show(
            f"30 s of {loop} at full speed: events lost",
            f"{tracer.summary['lost']} in {tracer.summary['calls']:,} calls",
            "0",
        )


def memory() -> None:
    with Workload(harness.real_libcuda(595)) as job, ours(job) as tracer:
        show("at rest on libcuda 595: MB resident", f"{tracer.resident_mb():.1f}", "under 40")
        show("  MB in the kernel, the buffer again included", f"{tracer.kernel_mb():.1f}")
    with Workload(FAST_DRIVER) as job, ours(job) as tracer:
        sizes = []
        for _ in range(10):
            job.time("churn", 10_000_000)
            sizes.append(tracer.resident_mb())
    show(
        "MB resident after 10 and 100 million calls", f"{sizes[0]:.1f} and {sizes[-1]:.1f}", "flat"
    )


def handles() -> None:
    fewer, more, sizes = [], [], []
    for _ in range(ROUNDS):
        with Workload(FAST_DRIVER) as job, ours(job) as tracer:
            job.time("create", 100_000)
            fewer.append(job.typical("churn", CALLS))
            before = tracer.resident_mb()
            for _ in range(9):
                job.time("create", 100_000)
            more.append(job.typical("churn", CALLS))
            sizes.append((tracer.resident_mb() - before) * 1e6 / 900_000)
    show("bytes for each live handle", spread(sizes), "under 200")
    show("1,000,000 over 100,000 live handles: time for a call", ratios(more, fewer), "1.5 or less")


def processes() -> None:
    times = defaultdict(list)
    for count in [8, 80] * ROUNDS:
        with ExitStack() as stack:
            jobs = [stack.enter_context(Workload(FAST_DRIVER)) for _ in range(count)]
            with ours(*jobs):
                times[count].append(jobs[0].typical("churn", CALLS))
    show("80 over 8 processes: time for a call", ratios(times[80], times[8]), "1.5 or less")


MEASURES = [lifetimes, uses, paced, bystander, attach, flood, memory, handles, processes]
