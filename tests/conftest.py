import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from support import GPU, QUICK_JVM

os.environ.setdefault("HADOOP_OPTS", QUICK_JVM)
# scikit-learn's threads would spin on the cores that other tests are using.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public test files, which stays outside the project."""
    folder = Path(os.environ.get("HADOOP_GPU_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no public test files at {folder}")
    return folder


def pytest_collection_modifyitems(config, items):
    """GPU and site tests run only on request, and then fail instead of skipping if something is missing."""
    for marker in ("gpu", "site"):
        if marker not in config.getoption("markexpr").replace(f"not {marker}", ""):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """Numba keeps all that it has compiled, and each full collection would walk it for seconds."""
    gc.freeze()


@pytest.fixture(params=["cpu", GPU])
def device(request):
    """A name for `--device`."""
    return request.param


@pytest.fixture(params=["cpu", "simulator", GPU])
def any_device(request, monkeypatch):
    """As `device`, but also the CUDA simulator, which suits small inputs in this process."""
    if request.param == "simulator":
        import simulator

        simulator.install(monkeypatch, runs_radix_sort="radix" in request.node.name)
        return "gpu"
    return request.param


@pytest.fixture(params=["cpu", "stand-in", GPU])
def table_device(request, monkeypatch):
    """As `device`, but also a stand-in that takes a GPU's paths through the engine."""
    if request.param == "stand-in":
        import simulator

        simulator.install_native(monkeypatch)
        return "gpu"
    return request.param


@pytest.fixture(autouse=True)
def _tight_gpu_buffers(request, monkeypatch):
    """Leaves compute-sanitizer no slack to overlook, beyond the 64 bytes that line search may round up to."""
    if request.node.get_closest_marker("gpu"):
        monkeypatch.setattr("hadoop_gpu.devices.base._size_class", lambda size: max(-(-size // 64), 1) * 64)


@pytest.fixture
def small_summary(monkeypatch):
    """Makes K-means summarise small inputs as it does large ones."""
    monkeypatch.setattr("hadoop_gpu.kmeans.summary._USUAL_POINTS", 2048)
    monkeypatch.setattr("hadoop_gpu.kmeans.search._LEAST_CORE", 512)


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file, and returns its path."""

    def write_file(content, name="input.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file
