"""Boots one of Debian's kernels in qemu, and runs one command there as root.

The guest sees the host's programs, the checkout and the cache at their usual paths, read-only.
/tmp and /run are its own. It has no network but loopback.
"""

import contextlib
import fcntl
import lzma
import os
import platform
import re
import resource
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gpuhandle-trace"
KERNELS = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}
VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
SYSTEM_FOLDERS = ["/bin", "/sbin", "/lib", "/lib64", "/usr", "/etc", "/opt"]
# The first line is for the guest itself, and the rest for criu.
MODULES = """virtio_pci virtio_console virtiofs overlay
    unix_diag inet_diag tcp_diag udp_diag raw_diag af_packet_diag netlink_diag
    veth nfnetlink crc32c_generic nf_tables""".split()


class Unavailable(Exception):
    """This machine cannot run the guest; the message says why."""


def check_tools() -> None:
    if platform.machine() != "x86_64":
        raise Unavailable("the guest needs an x86-64 host")
    if os.geteuid() != 0:
        raise Unavailable("the guest's file server needs root")
    for tool in ("qemu-system-x86_64", VIRTIOFSD, "busybox", "apt-get", "dpkg-deb"):
        if not shutil.which(tool):
            raise Unavailable(f"{tool} is missing: install scripts/packages/guest.txt")


def download(metapackage: str, folder: Path) -> Path:
    """Unpacks the kernel that a metapackage stands for, without installing it."""
    depends = subprocess.run(["apt-cache", "depends", metapackage], capture_output=True, text=True)
    package = re.search(r"linux-image-\d\S*-cloud-amd64", depends.stdout.partition("\n")[2])
    if not package:
        raise Unavailable(f"apt does not know {metapackage}")
    fetched = subprocess.run(
        ["apt-get", "download", package[0]], cwd=folder, capture_output=True, text=True
    )
    if fetched.returncode:
        raise Unavailable(f"cannot download {package[0]}: {fetched.stderr.strip()}")
    subprocess.run(["dpkg-deb", "-x", next(folder.glob("*.deb")), folder / "tree"], check=True)
    return folder / "tree"


def modules_in_load_order(tree: Path) -> dict[str, bytes]:
    """MODULES and what they depend on. One that has no file is built in."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in tree.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in ordered or name not in files:
            return
        image = files[name].read_bytes()
        if files[name].suffix == ".xz":
            image = lzma.decompress(image)
        for needed in re.search(rb"\0depends=([^\0]*)", image)[1].decode().split(","):
            add(needed.replace("-", "_"))
        ordered[name] = image

    for name in MODULES:
        add(name)
    return ordered


def kernel_folder(series: str) -> Path:
    """The cached `vmlinuz` and `modules/` of a kernel series."""
    folder = CACHE / f"kernel-{series}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"kernel-{series}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        stamp = folder / "wanted"
        if stamp.exists() and stamp.read_text().split() == MODULES:
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "modules").mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            tree = download(KERNELS[series], Path(scratch))
            shutil.copy(next(tree.glob("boot/vmlinuz-*")), folder / "vmlinuz")
            for index, (name, image) in enumerate(modules_in_load_order(tree).items()):
                (folder / "modules" / f"{index:02}-{name}.ko").write_bytes(image)
        stamp.write_text("\n".join(MODULES))
    return folder


def write_initramfs(target: Path, kernel: Path, job: str, shares: Iterable[Path]) -> None:
    tree = target.with_suffix(".tree")
    (tree / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), tree / "bin")
    shutil.copy(HERE / "init", tree)
    shutil.copytree(kernel / "modules", tree / "modules")
    (tree / "job").write_text(job)
    folders = SYSTEM_FOLDERS + sorted({str(path.resolve()) for path in shares})
    (tree / "shares").write_text("".join(f"{folder}\n" for folder in folders))
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    with open(target, "wb") as archive:
        subprocess.run(
            ["busybox", "cpio", "-o", "-H", "newc"],
            input=names.encode(),
            cwd=tree,
            stdout=archive,
            stderr=subprocess.DEVNULL,
            check=True,
        )


def has_kvm() -> bool:
    """It needs the processor's help: without that, /dev/kvm may exist and not run these kernels."""
    assisted = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    return bool(assisted) and os.access("/dev/kvm", os.R_OK | os.W_OK)


def processor() -> list[str]:
    if has_kvm():
        return ["-accel", "kvm", "-accel", "tcg,thread=single", "-cpu", "max", "-smp", "2"]
    # A second emulated CPU can run code that the first has patched, which panics the kernel.
    return ["-accel", "tcg", "-cpu", "Nehalem", "-smp", "1"]


class Guest(contextlib.ExitStack):
    """A running guest. `output` is the command's stdout and stderr, and `results` is what it writes
    to /dev/results; both are files that grow. Closing the guest ends it and removes them."""

    def __init__(
        self,
        series: str,
        command: Sequence[str],
        shares: Iterable[Path] = (),
        environment: dict[str, str] | None = None,
    ):
        super().__init__()
        check_tools()
        kernel = kernel_folder(series)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="guest-")))
        self.output = self.folder / "output"
        self.results = self.folder / "results"
        self.console = self.folder / "console"
        for name in ("output", "results", "status", "console"):
            (self.folder / name).touch()
        variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
        variables |= {"XDG_CACHE_HOME": str(CACHE.parent), "IN_GUEST": series}
        settings = [f"{name}={value}" for name, value in (variables | (environment or {})).items()]
        job = f"cd {shlex.quote(str(ROOT))} && exec env -i {shlex.join([*settings, *command])}\n"
        write_initramfs(self.folder / "initramfs", kernel, job, [ROOT, CACHE, *shares])
        self._serve_files()
        self.qemu = self._start(self._qemu_command(kernel))

    def _start(self, command: Sequence[str], **options) -> subprocess.Popen:
        with open(self.console, "ab") as log:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **options,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def _serve_files(self) -> None:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.folder / "files"))
            listener.listen()
            settings = "source=/,cache=always,sandbox=chroot,log_level=err"
            # It keeps open each file that the guest has seen: far more than sudo's soft limit.
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            command = ["prlimit", f"--nofile={most}", VIRTIOFSD]
            command += [f"--fd={listener.fileno()}", "-o", settings]
            self._start(command, pass_fds=[listener.fileno()])

    def _qemu_command(self, kernel: Path) -> list[str]:
        options = [
            ("-machine", "pc,memory-backend=ram"),
            ("-object", "memory-backend-memfd,id=ram,size=2G,share=on"),
            ("-m", "2G"),
            ("-display", "none"),
            ("-nic", "none"),
            ("-serial", "stdio"),
            ("-kernel", str(kernel / "vmlinuz")),
            ("-initrd", str(self.folder / "initramfs")),
            ("-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"),
            ("-chardev", f"socket,id=files,path={self.folder}/files"),
            ("-device", "vhost-user-fs-pci,chardev=files,tag=host"),
            ("-device", "virtio-serial-pci"),
        ]
        for port in ("output", "results", "status"):
            options.append(("-chardev", f"file,id={port},path={self.folder / port}"))
            options.append(("-device", f"virtserialport,chardev={port},name={port}"))
        flat = [word for option in options for word in option]
        return ["qemu-system-x86_64", "-nodefaults", "-no-reboot", *processor(), *flat]

    def running(self) -> bool:
        return self.qemu.poll() is None

    def status(self) -> int | None:
        """The command's exit status, or None if it has not come to its end."""
        text = (self.folder / "status").read_text().strip()
        return int(text) if text else None
