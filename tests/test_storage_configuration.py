import pytest

from hadoop_gpu.errors import Error
from hadoop_gpu.storage import load_configuration


def write_site(path, settings, extra=""):
    properties = "".join(
        f"<property><name> {k} </name><value>{v}</value></property>" for k, v in settings.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{properties}{extra}</configuration>'
    )


def test_later_files_win_unless_a_setting_is_final(tmp_path):
    final = "<property><name>kept</name><value>1</value><final>true</final></property>"
    write_site(tmp_path / "core-site.xml", {"changed": "1"}, final)
    write_site(
        tmp_path / "mapred-site.xml", {"changed": "2", "kept": "2"}, '<property name="short" value="3"/>'
    )
    assert load_configuration(str(tmp_path)) == {"changed": "2", "kept": "1", "short": "3"}


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("${host}:${port}", "name:8020"),
        ("${address.${host}}", "name/8020"),
        ("${unknown}/${host}", "${unknown}/name"),
        ("x${it}", "x${it}"),
        ("${env.SET}${env.UNSET-b}${env.EMPTY-x}${env.EMPTY:-c}${env.UNSET}", "abc${env.UNSET}"),
    ],
)
def test_variables(tmp_path, monkeypatch, text, expanded):
    monkeypatch.setenv("SET", "a")
    monkeypatch.setenv("EMPTY", "")
    write_site(tmp_path / "core-site.xml", {"it": text, "host": "name"})
    write_site(tmp_path / "hdfs-site.xml", {"port": "8020", "address.name": "${host}/${port}"})
    assert load_configuration(str(tmp_path))["it"] == expanded


def test_includes(tmp_path):
    optional = (
        '<xi:include href="gone.xml"><xi:fallback><property name="b" value="2"/></xi:fallback></xi:include>'
    )
    write_site(tmp_path / "core-site.xml", {}, '<xi:include href="more/a.xml"/>')
    write_site(tmp_path / "more/a.xml", {"a": "1"}, optional)
    assert load_configuration(str(tmp_path)) == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("<", "core-site"),
        ('<xi:include href="gone.xml"/>', "gone"),
        ('<xi:include href="core-site.xml"/>', "never"),
    ],
)
def test_broken_files_are_named(tmp_path, extra, cause):
    write_site(tmp_path / "core-site.xml", {}, extra)
    with pytest.raises(Error, match=cause):
        load_configuration(str(tmp_path))


def test_where_the_folder_is_looked_for(tmp_path, monkeypatch):
    for name in ("conf", "home", "path"):
        write_site(tmp_path / name / "etc/hadoop/core-site.xml", {"from": name})
    (tmp_path / "path/bin").mkdir()
    (tmp_path / "path/bin/hadoop").touch(0o755)
    places = {"HADOOP_CONF_DIR": "conf/etc/hadoop", "HADOOP_HOME": "home", "PATH": "path/bin"}
    for variable, place in places.items():
        monkeypatch.setenv(variable, str(tmp_path / place))
    for variable, place in places.items():
        assert load_configuration() == {"from": place.partition("/")[0]}
        monkeypatch.setenv(variable, "")
    assert load_configuration() == {}


def test_a_parcels_folder_of_templates_is_passed_over(tmp_path, monkeypatch):
    write_site(tmp_path / "parcel/etc/hadoop/conf.empty/core-site.xml", {})
    write_site(tmp_path / "deployed/core-site.xml", {"fs.defaultFS": "hdfs://name"})
    monkeypatch.setattr("hadoop_gpu.storage.configuration._PACKAGED_FOLDER", str(tmp_path / "deployed"))
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "parcel"))
    assert load_configuration() == {"fs.defaultFS": "hdfs://name"}
