"""The ways to install, from a fresh clone that is removed before anything installed is run."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import harness
import pytest
from harness.plans import glibc_sysroot

pytestmark = pytest.mark.packaging

BUILD_TIMEOUT = 900
HIDE_CHECKOUT = 'mount -t tmpfs none "$CHECKOUT"'


def succeed(*command, **options):
    done = harness.run(*command, **options)
    assert done.returncode == 0, done
    return done.stdout


def make(clone, *arguments):
    # Nothing here depends on speed, and an optimised build takes three times as long.
    options = dict(cwd=clone, timeout=BUILD_TIMEOUT, env={"BUILD": None, "SANITIZE": None})
    return succeed("make", "-s", f"-j{os.cpu_count()}", "CFLAGS=-O0", *arguments, **options)


def files_under(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    if not (harness.ROOT / ".git").exists():
        pytest.skip("this is not a git checkout, so there is nothing to clone")
    top = tmp_path_factory.mktemp("made")
    clone = top / "clone"
    made = SimpleNamespace(top=top, prefix=top / "a prefix", staged=top / "staged", undone=top / "undone")
    # Under sudo, the checkout is another user's.
    (top / "gitconfig").write_text("[safe]\ndirectory = *\n")
    git = harness.need_program("git")
    succeed(git, "clone", "-q", harness.ROOT.as_uri(), clone, env={"GIT_CONFIG_GLOBAL": top / "gitconfig"})

    harness.need_program("dpkg-shlibdeps")
    make(clone, "install", f"PREFIX={made.prefix}", "deb", "portable", "build/demo/double_close")
    for folder in (made.staged, made.undone):
        make(clone, "install", "PREFIX=/opt/tools", f"DESTDIR={folder}")
    (made.undone / "opt/tools/bin/other").touch()
    make(clone, "uninstall", "PREFIX=/opt/tools", f"DESTDIR={made.undone}")

    made.deb = Path(shutil.move(next(clone.glob("build/*.deb")), top))
    made.portable = shutil.move(clone / "build/portable/gpuhandle-trace", top)
    made.demo = shutil.move(clone / "build/demo/double_close", top)
    shutil.rmtree(clone)
    return made


def in_private_mounts(script, folder, **variables):
    """Runs a shell script whose mounts nobody else sees."""
    harness.need_root()
    environment = {"CHECKOUT": harness.ROOT, **variables}
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-ec", script]
    return harness.run(*command, cwd=folder, env=environment)


def assert_demo_report(done):
    source = (harness.ROOT / "demo/double_close.c").read_text().splitlines()
    assert "error: use-after-unpin: fi_close" in done.stderr, done
    lines = re.findall(r"#0 +\w+ +\S*double_close\.c:(\d+)", done.stderr)
    assert len(set(lines)) == 3, done
    for line in lines:
        assert re.search(r"fi_close|fi_mr_reg", source[int(line) - 1]), done


@pytest.mark.parametrize("which", ["installed", "portable"])
def test_traces_the_demo_without_the_checkout(made, which):
    tracer = made.portable if which == "portable" else made.prefix / "bin/gpuhandle-trace"
    script = f'{HIDE_CHECKOUT}; "$TRACER" -- "$DEMO"'
    assert_demo_report(in_private_mounts(script, made.top, TRACER=tracer, DEMO=made.demo))


def test_deb_installs_traces_and_purges(made, tmp_path):
    """dpkg really installs it, into layers over the system's folders that end with the test."""
    script = f"""
        {HIDE_CHECKOUT}
        mount -t tmpfs none "$PWD" && cd "$PWD"
        for folder in etc usr var; do
            mkdir $folder $folder.work
            mount -t overlay none -o lowerdir=/$folder,upperdir=$folder,workdir=$folder.work /$folder
        done
        mount -t tmpfs none /run
        dpkg --no-triggers --install "$DEB"
        dpkg --verify gpuhandle-trace
        test -f /etc/gpuhandle/gpuhandled.conf -a -f /lib/systemd/system/gpuhandled.service
        /usr/bin/gpuhandled --version
        /usr/bin/gpuhandle-trace -- "$DEMO" || true
        dpkg --no-triggers --purge gpuhandle-trace
        test ! -e /usr/bin/gpuhandle-trace -a ! -e /etc/gpuhandle/gpuhandled.conf
    """
    done = in_private_mounts(script, tmp_path, DEB=made.deb, DEMO=made.demo)
    assert done.returncode == 0, done
    assert_demo_report(done)
    assert "libbpf" in succeed("dpkg-deb", "--field", made.deb, "Depends")


def test_destdir_holds_everything_and_no_file_names_it(made):
    prefix = made.staged / "opt/tools"
    assert files_under(prefix) == files_under(made.prefix)
    assert len(files_under(made.staged)) == len(files_under(prefix))
    for name in (
        "share/man/man1/gpuhandle-trace.1",
        "share/man/man5/gpuhandled.conf.5",
        "share/man/man8/gpuhandled.8",
        "share/bash-completion/completions/gpuhandle-trace",
        "share/gpuhandle-trace/grafana/gpuhandle.json",
        "share/doc/gpuhandle-trace/docs/install.md",
    ):
        assert (prefix / name).is_file()
    assert os.access(prefix / "libexec/gpuhandle-trace/criu-action-script", os.X_OK)
    unit = (prefix / "lib/systemd/system/gpuhandled.service").read_text()
    assert "ExecStart=/opt/tools/bin/gpuhandled" in unit
    leftovers = ["grep", "-rlIE", f"@[A-Z]+@|{made.staged}", prefix]
    assert subprocess.run(leftovers, capture_output=True, text=True).stdout == ""


def test_uninstall_removes_only_ours(made):
    assert files_under(made.undone) == ["opt/tools/bin/other"]
    assert list(made.undone.rglob("*gpuhandle*")) == []


def test_portable_tracer_in_a_root_with_only_glibc_2_28(made, tmp_path):
    sysroot, root = glibc_sysroot("2.28"), tmp_path / "root"
    shutil.copytree(sysroot / "lib64", root / "lib64", symlinks=True)
    for folder in ("dev", "etc", "proc", "sys", "usr/bin"):
        (root / folder).mkdir(parents=True)
    shutil.copy(sysroot / "usr/bin/getent", root / "usr/bin")
    shutil.copy(made.portable, root / "tracer")
    (root / "etc/passwd").write_text("user:x:4000:4000::/:/bin/sh\n")
    (root / "etc/group").write_text("user:x:4000:\nvideo:x:44:user\n")
    (root / "etc/nsswitch.conf").write_text("passwd: files\ngroup: files\n")

    tests = harness.ROOT / "tests"
    compiler = ["gcc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64"]
    compiler += ["-O2", "-g", "-D_GNU_SOURCE", f"-I{tests}/standin/include", "-pthread"]
    library = ["-shared", "-fPIC", "-Wl,-soname,libgdrapi.so.2", tests / "standin/gdrapi.c"]
    succeed(*compiler, *library, "-o", root / "lib64/libgdrapi.so.2")
    succeed(*compiler, tests / "packaging/old_job.c", "-ldl", "-o", root / "job")

    script = """
        mount --bind root root
        for folder in dev proc sys; do mount --rbind /$folder root/$folder; done
        SUDO_UID=4000 SUDO_GID=4000 chroot root /tracer --json -- /job
    """
    done = in_private_mounts(script, tmp_path)
    assert done.stdout == "glibc 2.28, user 4000, groups 44 4000\n", done
    report = harness.Report("".join(re.findall(r"(?m)^\{.*\n", done.stderr)))
    assert "use-after-unpin" in report.kinds, done
    finding = report.findings[0]
    assert [step["fn"] for step in finding["history"]] == ["gdr_pin_buffer", "gdr_unpin_buffer"]
    assert (finding["confidence"], finding["stack"][0]["function"]) == ("certain", "main")


def test_bpf_and_placement_compile_for_aarch64():
    if not Path("/usr/aarch64-linux-gnu/include/stdio.h").exists():
        pytest.skip("libc6-dev-arm64-cross is not installed: run `sudo make setup`")
    succeed("make", "-s", "-j2", "cross-check", f"BUILD={harness.BUILD}", cwd=harness.ROOT, timeout=BUILD_TIMEOUT)
    objects = harness.BUILD / "aarch64/obj"
    placement = list(objects.glob("daemon/attach/place/*.o"))
    assert placement and all(path.read_bytes()[18] == 183 for path in placement)
    assert b"pstate" in b"".join(path.read_bytes() for path in objects.glob("bpf/*.bpf.o"))
