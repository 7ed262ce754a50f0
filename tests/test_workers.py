"""Tasks on machines that lack something: a cache, a new driver, enough GPUs, a library."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from submitting import LENGTHS, copy_packages, counters, make_environment
from support import COMMAND, JOBS, cli, read_parts

from hadoop_gpu.pseudo_cluster.home_layout import site_xml
from hadoop_gpu.runners.submit.bundle import toolkit_zip
from hadoop_gpu.task import allowed_gpus

pytestmark = pytest.mark.slow
NOBODY = 65534
AS_A_TASK = {"mapreduce_task_partition": "0", "mapreduce_job_reduces": "0"}


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("driver"), Path(__file__).with_name("mock_libcuda.c")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libcuda.so.1", source], check=True)
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH"))))
    return {"LD_LIBRARY_PATH": path, "CUDA_VISIBLE_DEVICES": "0,1"}


def run_python(script, env):
    return subprocess.check_output([sys.executable, "-c", script], env=os.environ | env, text=True)


def test_an_old_driver_fails_a_gpu_task_naming_both_versions(old_driver):
    done = cli("map", LENGTHS, "--device", "gpu", env=old_driver, stdin=b"a\n", check=False)
    assert re.search(
        r"supports CUDA 12\.2, cannot load kernels built with CUDA \d+\.\d+ on Mock", done.stderr
    )


def test_a_crash_that_shows_while_a_kernel_loads_is_not_blamed_on_the_driver(old_driver):
    env = old_driver | {"MOCK_HAS_CRASHED": "1"}
    said = cli("map", LENGTHS, "--device", "gpu", env=env, stdin=b"a\n", check=False).stderr
    assert "CUDA error 700" in said and "cannot load kernels" not in said


def test_with_an_old_driver_auto_takes_the_cpu_and_counts_it(old_driver):
    done = cli("map", LENGTHS, env=old_driver | AS_A_TASK, stdin=b"a\n")
    assert done.stdout == b"1\t1\n"
    assert "reporter:counter:hadoop_gpu,tasks with no usable gpu,1" in done.stderr


def test_tasks_spread_over_the_devices(old_driver, tmp_path):
    # As under YARN: no home, and a temporary folder for each container.
    env = {"PATH": os.environ["PATH"], "HOME": "/home/", "CONTAINER_ID": "container_1"} | old_driver
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:
        tasks = []
        for number in range(4):
            own = env | {"TMPDIR": str(tmp_path / str(number))}
            tasks.append(stack.enter_context(subprocess.Popen([*COMMAND, "map", LENGTHS], env=own, **pipes)))
            stack.callback(tasks[-1].kill)
        opened = sorted(task.stderr.readline() for task in tasks)
    assert opened == ["opened device 0\n"] * 2 + ["opened device 1\n"] * 2


@pytest.mark.parametrize(("fault", "device"), [("MOCK_BUSY", 0), ("MOCK_BUSY", 1), ("MOCK_OLD", 0)])
def test_a_card_that_is_busy_or_too_old_gives_way_to_the_other(old_driver, fault, device):
    script = "from hadoop_gpu.devices.driver import open_driver; print(open_driver().name)"
    assert run_python(script, old_driver | {fault: str(device)}) == f"Mock {1 - device}\n"


def test_with_no_usable_card_a_cause_is_named(old_driver):
    env = old_driver | {"MOCK_OLD": "01"}
    done = cli("map", LENGTHS, "--device", "gpu", env=env, stdin=b"a\n", check=False)
    assert re.search(r"Mock \d has compute capability 6\.0, and 7\.5 is the least", done.stderr)


def test_large_copies_work_where_memory_cannot_be_pinned(old_driver):
    script = """if True:
        import numpy as np
        from hadoop_gpu.devices.cuda import CudaDevice
        device, values = CudaDevice(), np.arange(5_000_000)
        print((device.download(device.from_host(values)) == values).all())"""
    assert run_python(script, old_driver) == "True\n"


@pytest.mark.parametrize(
    ("allowed", "given", "visible"),
    [
        ("0:1, 1:2", {0, 2}, "GPU-2"),
        ("0:1,1:2", {0, 1, 2}, "GPU-1,GPU-2"),
        ("0:1", {0}, ""),
        ("auto", {1}, None),
    ],
)
def test_a_task_keeps_to_the_cards_that_yarn_offers(tmp_path, monkeypatch, allowed, given, visible):
    for minor in range(3):
        (card := tmp_path / f"gpus/0000:0{minor}:00.0").mkdir(parents=True)
        (card / "information").write_text(f"GPU UUID: \t GPU-{minor}\nDevice Minor: \t {minor}\n")
    for minor in given:
        (tmp_path / f"nvidia{minor}").touch()
    (tmp_path / "yarn-site.xml").write_text(site_xml({allowed_gpus._ALLOWED: allowed}))
    monkeypatch.setattr(allowed_gpus, "_CARDS", str(tmp_path / "gpus"))
    monkeypatch.setattr(allowed_gpus, "_DEVICE_FILE", f"{tmp_path}/nvidia{{minor}}")
    monkeypatch.setattr(os, "environ", {"CONTAINER_ID": "container_1", "HADOOP_CONF_DIR": str(tmp_path)})
    allowed_gpus.keep_to_allowed()
    assert os.environ.get("CUDA_VISIBLE_DEVICES") == visible


def test_an_empty_list_of_devices_opens_none(old_driver):
    done = cli("map", LENGTHS, env=old_driver | {"CUDA_VISIBLE_DEVICES": ""}, stdin=b"a\n")
    assert "opened device" not in done.stderr and "CUDA_VISIBLE_DEVICES is empty" in done.stderr


def test_a_streaming_task_that_hangs_ends():
    env = AS_A_TASK | {"mapreduce_task_timeout": "600", "hadoop_gpu_batch_timeout": "2"}
    flags = ["--device", "cpu", "--param", "seconds=600"]
    done = cli("map", f"{JOBS}/misbehaving.py:slow", *flags, env=env, stdin=b"a\n", check=False)
    assert "reporter:status:" in done.stderr and "no batch has ended for 2 s" in done.stderr


def test_an_ordinary_user_with_no_home_runs_a_read_only_install():
    with tempfile.TemporaryDirectory(prefix="hadoop_gpu-install-") as name:
        # Root's Python may be unreadable to others, so it is copied too.
        install, stdlib = Path(name), Path(sysconfig.get_path("stdlib"))
        library = install / stdlib.relative_to(sys.base_prefix)
        unneeded = shutil.ignore_patterns("site-packages", "test", "config-*", "*.opt-?.pyc")
        shutil.copytree(stdlib, library, ignore=unneeded)
        copy_packages(["numpy", "numba", "llvmlite"], install / "packages")
        for file in (toolkit_zip(), LENGTHS, *stdlib.parent.glob("libpython3*.so.*")):
            shutil.copy(file, install)
        shutil.copy(sys.executable, install / "python")
        subprocess.run(["chmod", "-R", "a=rX", install], check=True)
        install.chmod(0o755)
        (install / "tmp").mkdir()
        (install / "tmp").chmod(0o1777)
        install.chmod(0o555)
        path = f"{install}/packages:{install}/{Path(toolkit_zip()).name}"
        env = {"PYTHONHOME": name, "LD_LIBRARY_PATH": name, "PYTHONPATH": path, "TMPDIR": f"{name}/tmp"}
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        command = ["./python", LENGTHS.name, "map", "--device", "cpu"]
        done = subprocess.run(command, cwd=install, env=env, input=b"ab\n", capture_output=True, **identity)
        assert (done.returncode, done.stdout) == (0, b"2\t1\n"), done.stderr
        assert list(install.glob("tmp/hadoop_gpu-*/kernels/*/*.o"))


@pytest.mark.hadoop
@pytest.mark.parametrize("protocol", ["streaming", "pipes"])
def test_a_worker_without_numpy_is_named_in_one_line(write, tmp_path, protocol):
    python = make_environment(tmp_path / "bare", [])
    flags = ["-o", tmp_path / "out", "--on", protocol, "--python", python, "--device", "cpu", "--quiet"]
    (line,) = cli("run", LENGTHS, write("a\n"), *flags, check=False).stderr.splitlines()
    assert f"on {socket.gethostname()}: {python} lacks the module numpy" in line
    assert not (tmp_path / "out").exists()


@pytest.mark.hadoop
def test_a_python_that_cannot_start_does_not_hang_pipes(write, tmp_path):
    flags = ["-o", tmp_path / "out", "--on", "pipes", "--python", shutil.which("false"), "--device", "cpu"]
    done = cli("run", LENGTHS, write("a\n"), *flags, check=False, timeout=200)
    assert "Python 3.11 or later is missing" in done.stderr


@pytest.mark.hadoop
def test_doctor_reports_a_worker_whose_python_crashes(old_driver, write):
    python = write(f'#!/bin/sh\nMOCK_ABORTS=1 exec {sys.executable} "$@"\n', "bin/python")
    smi = write("#!/bin/sh\necho 'Mock 0, 535.1'; echo 'Mock 1, 535.1'\n", "bin/nvidia-smi")
    subprocess.run(["chmod", "+x", python, smi], check=True)
    env = old_driver | {"PATH": os.path.dirname(smi) + os.pathsep + os.environ["PATH"]}
    report = cli("doctor", "--on", "pipes", "--python", python, env=env, check=False).stdout.decode()
    here, worker = report.split("Worker ")
    assert "ok      GPU: Mock 0, Mock 1" in here
    assert re.search(
        r"failed  GPU kernel: the driver, which supports CUDA 12\.2.*\n.*update the driver", here
    )
    assert "ok      NVIDIA driver: for CUDA 12.2" in worker
    assert f"failed  Toolkit: {python} ended with signal ABRT" in worker
    assert "ok      GPU and driver: Mock 0, 535.1; Mock 1, 535.1" in worker


@pytest.mark.hadoop
def test_an_archive_without_numba_passes_the_doctor_and_runs_a_job(write, tmp_path):
    make_environment(tmp_path / "small", ["numpy", "llvmlite"])
    archive = pytest.importorskip("venv_pack").pack(
        prefix=str(tmp_path / "small"), output=str(tmp_path / "my env.tar")
    )
    worker = (
        cli("doctor", "--on", "pipes", "--tasks", 1, "--env", archive).stdout.decode().split("Worker ")[1]
    )
    assert "hadoop-gpu-env/bin/python" in worker and "ok      CPU kernel" in worker
    flags = ["-o", tmp_path / "out", "--on", "streaming", "--env", archive, "--device", "cpu"]
    done = cli("run", LENGTHS, write("a\n"), *flags)
    assert read_parts(tmp_path / "out") == {"part-00000": b"1\t1\n"}
    assert counters(done)["records on cpu"] == 1
