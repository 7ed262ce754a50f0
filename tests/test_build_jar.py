import runpy
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

pytestmark = [pytest.mark.hadoop, pytest.mark.slow]

tool = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "tools/build_jar.py")))
SOURCES, JAR = next(iter(tool.JARS.items()))


@pytest.fixture(scope="module")
def fresh():
    return tool.build(SOURCES)


def test_the_committed_jar_matches_its_source_and_runs_on_java_8(fresh):
    assert tool.difference(JAR, fresh) is None
    with zipfile.ZipFile(JAR) as jar:
        assert {jar.read(name)[7] for name in jar.namelist() if name.endswith(".class")} == {52}


def test_the_check_notices_changes_under_any_compiler(fresh, tmp_path):
    def difference(**changes):
        entries = {**fresh, **changes}
        entries[tool.MANIFEST] = entries[tool.MANIFEST].replace(b"javac ", b"other ")
        (tmp_path / "a.jar").write_bytes(tool.pack(entries))
        return tool.difference(tmp_path / "a.jar", fresh)

    stale = fresh[tool.MANIFEST].replace(b"Source-Digest: ", b"Source-Digest: 0")
    assert difference() is None
    assert "other source" in difference(**{tool.MANIFEST: stale})
    assert "changed" in difference(**{"hadoop_gpu/Piece.class": b""})
    assert "cannot be read" in tool.difference(tmp_path / "missing.jar", fresh)
