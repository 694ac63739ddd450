"""Both preloaded libraries build against older glibcs, and work on those and on newer ones.

`scripts/interop glibc` names the sysroots, and an environment with Python, patchelf and jemalloc.
"""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from project import REPOSITORY, Project

HERE, NATIVE = Path(__file__).parent, REPOSITORY / "python/native"
CONDA = Path(os.environ["AGENTLOG_TEST_CONDA"])
SYSROOTS = {
    "2.17": Path(os.environ["AGENTLOG_TEST_GLIBC_2_17"]),
    "2.28": Path(os.environ["AGENTLOG_TEST_GLIBC_2_28"]),
    "own": None,
}
# The glibc that the libraries are built with, and the one that they run on.
PAIRS = [("2.17", "2.17"), ("2.17", "2.28"), ("2.17", "own"), ("2.28", "2.28"), ("own", "own")]
# As in build.rs.
LIBRARY = ["-shared", "-fPIC", "-fno-delete-null-pointer-checks", "-Wl,-Bsymbolic-functions"]
PRINTED = """\
realpath: /data
dlerror: none
stat: -1 -1 -1
newer functions work: 1
posix_spawn of text: refused
posix_spawnp of text: refused
posix_spawn: ran
getenv: given new -
"""


def output_of(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Glibc:
    """One version, with the libraries and the probe as they are built against it."""

    def __init__(self, root, folder):
        self.root, self.folder = root, folder
        self.watcher, self.tracer = folder / "watch.so", folder / "agentlog-trace.so"
        self.probe, self.start = folder / "libprobe.so", folder / "start"
        self.compile(self.watcher, *LIBRARY, *NATIVE.glob("*.c"))
        self.compile(self.tracer, *LIBRARY, *NATIVE.glob("trace/*.c"))
        self.compile(self.probe, "-shared", "-fPIC", HERE / "probe.c")
        own_loader = []
        if root:
            self.libraries = root / "lib64"
            [self.loader] = self.libraries.glob("ld-linux*")
            own_loader = [f"-Wl,-I{self.loader},--disable-new-dtags,-rpath,{self.libraries}"]
        self.compile(self.start, HERE / "start.c", self.probe, *own_loader)

    def compile(self, target, *words):
        root = self.root
        against = (
            [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"] if root else []
        )
        strict = ["-std=gnu11", "-O2", "-Werror=implicit-function-declaration", "-Wl,-z,defs"]
        output_of("cc", *against, *strict, *words, "-ldl", "-pthread", "-o", target)


@pytest.fixture(scope="module")
def glibcs(tmp_path_factory):
    return {name: Glibc(root, tmp_path_factory.mktemp(name)) for name, root in SYSROOTS.items()}


def prepare(folder):
    (folder / "data").write_text("12345")
    (folder / "bare").write_text("true\n")
    (folder / "bare").chmod(0o755)


def run_probe(glibc, folder, preloaded, *words):
    prepare(folder)
    env = {"PROBE": "given", "LD_PRELOAD": ":".join(map(str, preloaded))}
    return output_of(glibc.start, *words, cwd=folder, env=env)


@pytest.mark.parametrize("version", SYSROOTS)
def test_the_probe_alone(glibcs, version, tmp_path):
    assert run_probe(glibcs[version], tmp_path, []) == PRINTED


@pytest.mark.parametrize("kernel", ["own-kernel", "old-kernel"])
@pytest.mark.parametrize(("built", "running"), PAIRS)
def test_the_watcher_changes_nothing_and_sees_all(glibcs, built, running, kernel, tmp_path):
    preloaded = [glibcs[built].watcher, glibcs[built].tracer]
    assert run_probe(glibcs[running], tmp_path, preloaded, kernel) == PRINTED
    records = [it.split(" ", 4) for it in (tmp_path / "watched").read_text().split("\0")[:-1]]
    seen = {(action, name): (int(size), int(time)) for action, _, size, time, name in records}
    assert seen["r", "data"] == (5, (tmp_path / "data").stat().st_ctime_ns)
    for fact in [("s", "by-stat"), ("s", "by-lstat"), ("s", "by-fstatat"), ("w", "made")]:
        assert seen[fact] == (-1, 0)
    variables = {fact for fact in seen if fact[0] in "ve"}
    assert variables == {
        ("v", "PROBE"),
        ("v", "PROBE_SET"),
        ("v", "PROBE_UNSET"),
        ("e", "PROBE_SET"),
    }


@pytest.mark.parametrize(("built", "running"), PAIRS)
def test_the_tracer_changes_nothing_and_follows_a_child(glibcs, built, running, tmp_path):
    tracer = tmp_path / "trace/agentlog-trace.so"
    tracer.parent.mkdir()
    tracer.write_bytes(glibcs[built].tracer.read_bytes())
    (log := tracer.with_name("log")).touch()
    assert run_probe(glibcs[running], tmp_path, [tracer]) == PRINTED
    logged = re.findall(
        rf"(\w)(?: \d+){{6}}\n{re.escape(str(tmp_path))}/(data|made|by-child)", log.read_text()
    )
    assert logged == [("r", "data"), ("w", "made"), ("m", "made"), ("w", "by-child")]


@pytest.mark.parametrize("version", SYSROOTS)
def test_an_allocator_can_start_behind_both(glibcs, version, tmp_path):
    glibc = glibcs[version]
    preloaded = [glibc.watcher, glibc.tracer, CONDA / "lib/libjemalloc.so.2"]
    assert run_probe(glibc, tmp_path, preloaded) == PRINTED


@pytest.mark.parametrize("version", SYSROOTS)
def test_no_other_wrapped_function_has_several_versions(glibcs, version):
    """Any other would have to be added to `find_next`, in libc.h."""

    def addresses(library):
        found = defaultdict(set)
        for line in output_of("nm", "--dynamic", "--defined-only", library).splitlines():
            found[line.split()[-1].partition("@")[0]].add(line.split()[0])
        return found

    glibc = glibcs[version]
    own = output_of("cc", "-print-file-name=libc.so.6").strip()
    of_libc = addresses(glibc.libraries / "libc.so.6" if glibc.root else own)
    wrapped = {*addresses(glibc.watcher), *addresses(glibc.tracer)}
    assert len(of_libc["open"]) == 1
    several = {name for name in wrapped if len(of_libc[name]) > 1}
    assert several <= {"realpath", "posix_spawn", "posix_spawnp"}


@pytest.mark.parametrize("version", ["2.17", "2.28"])
def test_a_script_is_scanned_and_resumed(glibcs, version, tmp_path):
    glibc, project = glibcs[version], Project(tmp_path / "project")
    prepare(project.folder)
    python = shutil.copy(CONDA / "bin/python", tmp_path)
    output_of(CONDA / "bin/patchelf", "--set-interpreter", glibc.loader, python)
    output_of(
        CONDA / "bin/patchelf",
        "--force-rpath",
        "--set-rpath",
        f"{CONDA}/lib:{glibc.libraries}",
        python,
    )
    # The binary's own watcher is built for this machine, so the other is put in its place.
    project.write("python", f"""
        #!/bin/sh
        LD_PRELOAD={glibc.watcher}:{glibc.tracer} PYTHONHOME={CONDA} exec {python} "$@"
        """)  # fmt: skip
    (project.folder / "python").chmod(0o755)
    project.write("main.py", f"""
        import ctypes, os, time
        print(os.confstr("CS_GNU_LIBC_VERSION"), flush=True)
        ctypes.CDLL("{glibc.probe}").probe(b"/bin/true")
        def stage(): return time.strftime("%X", time.localtime(0))
        print(stage())
        """)  # fmt: skip
    for zone, time, is_reused in [
        ("UTC0", "00", False),
        ("UTC0", "00", True),
        ("MSK-3", "03", False),
    ]:
        project.env |= {"PROBE": "given", "TZ": zone}
        done = project.agentlog("run", "--python", "./python", "main.py")
        assert done.stdout == f"glibc {version}\n{PRINTED}{time}:00:00\n"
        assert project.step("stage")["data"].get("reused", False) == is_reused
        project.trust_all()
    assert "data" in {
        it["path"] for step in project.steps() for it in step["data"].get("reads", [])
    }
