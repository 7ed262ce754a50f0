import gzip
import sys

import pytest
from support import cli, dataset
from test_file_contents import lines_of, total_of

import hadoop_gpu as hg
from hadoop_gpu.storage.streams import TOP_BYTES

HEADERS = [
    ("Preis €", "cp1252"),
    ("Größe", "latin-1"),
    ("£", "cp1252"),
    ("T °C µg/m³", "latin-1"),
    ("año", "latin-1"),
    ("Preis €", "utf-8"),
    ("Preis €", "utf-8-sig"),
    ("Preis €", "utf-16-le"),
]


@pytest.mark.parametrize(("name", "encoding"), HEADERS)
def test_a_column_is_found_in_the_files_encoding(device, write, name, encoding):
    path = write(f"Menge;{name}\r\n1;2,5\r\n3;4\r\n".encode(encoding))
    assert hg.Dataset(path).columns == ["Menge", name]
    assert total_of(path, device, columns=name) == 6.5
    assert total_of(path, device, columns=name, encoding=encoding) == 6.5


@pytest.mark.parametrize(
    ("name", "encoding"), [("Ilość", "cp1250"), ("цена", "cp1251"), ("商品の価格", "cp932"), ("价格", "gbk")]
)
def test_another_code_page_is_read_but_its_names_need_the_flag(write, name, encoding):
    path = write(f"x,{name}\n1,2\n".encode(encoding))
    assert total_of(path, columns="1") == total_of(path, columns=name, encoding=encoding) == 2
    with pytest.raises(hg.Error, match=f"no column named '{name}'.*--encoding"):
        total_of(path, columns=name)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_wide_text_whose_sample_ends_inside_a_character(write, encoding):
    text = "ab😀\n" * 2 + "a😀\n" * 2000
    assert len(text.encode(encoding)[:TOP_BYTES].decode(encoding, "ignore").encode(encoding)) < TOP_BYTES
    assert lines_of(write(text.encode(encoding))) == text.encode().splitlines()


def test_a_marked_paragraph_whose_characters_hold_the_bytes_of_line_ends(write):
    text = "今天不上班。" * 500
    assert lines_of(write(text.encode("utf-16"))) == [text.encode()]


def test_one_line_with_a_nul_is_its_own_bytes(write):
    lines = [b"hello\0 world", b"a.txt\0b.txt\0"]
    assert lines_of([write(line, str(number)) for number, line in enumerate(lines)]) == lines


def test_a_folder_that_mixes_encodings(device, write, tmp_path):
    for number, encoding in enumerate(["cp1252", "utf-8", "utf-16", "utf-16-be", "utf-8-sig", "utf-32-le"]):
        write(f"Menge,Preis €\n1,{2**number}\n".encode(encoding), f"in/{number}")
    assert total_of(tmp_path / "in", device, columns="Preis €") == 63


def test_a_stray_byte_in_a_row_leaves_the_header_as_utf_8(write):
    assert total_of(write("name,Größe\n".encode() + b"caf\xe9,1\n"), columns="Größe") == 1


def test_a_line_is_the_files_own_bytes_unless_an_encoding_is_given(device, write):
    text = "Preis €\r\nGröße\n" * 300
    for path in (write(text.encode("cp1252")), write(gzip.compress(text.encode("cp1252")), "a.gz")):
        assert lines_of(path, device) == text.encode("cp1252").splitlines()
        assert lines_of(path, device, encoding="windows-1252", split_bytes=99) == text.encode().splitlines()


@pytest.mark.parametrize("encoding", ["cp037", "iso2022_kr", "utf-16", "utf-16-be", "utf-32", "shift_jis"])
def test_given_encodings_at_any_split_size(write, encoding):
    text = ("é,1\n" if encoding == "cp037" else "上,1\n") * 200
    path = write(text.encode(encoding))
    assert lines_of(path, encoding=encoding, split_bytes=77) == text.encode().splitlines()
    assert total_of(path, encoding=encoding, split_bytes=77) == 200


def test_a_mark_outranks_the_given_encoding_and_gives_the_byte_order(write):
    for data in ("é\n".encode("utf-8-sig"), "é\n".encode("utf-16")):
        assert lines_of(write(data), encoding="cp1252") == ["é".encode()]
    assert lines_of(write("é\n".encode("utf-16-be")), encoding="utf-16") == ["é".encode()]


@pytest.mark.parametrize(
    ("data", "encoding", "place"),
    [
        ("ab\n".encode("utf-16") + b"\x00\xd8a\x00\n\x00", "", 8),
        (("ab\n" * 9000).encode("utf-16")[:-1], "", 54_000),
        (b"ab\n" * 9000 + b"\x81\n", "cp1252", 27_000),
        (b"ab\n" * 9000 + b"caf\xe9\n", "utf-8", 27_003),
    ],
    ids=["half a pair", "cut off", "cp1252", "utf-8"],
)
def test_bytes_that_do_not_decode_are_named_by_their_place(write, data, encoding, place):
    with pytest.raises(hg.Error, match=f"input.csv at byte {place}: .*--encoding"):
        lines_of(write(data), encoding=encoding, split_bytes=5000, on_bad_record="skip")


def test_a_bad_row_in_converted_text_is_named_by_the_files_own_offset(write):
    good = "é,x\n" + "€,1\n" * 500
    with pytest.raises(hg.Error, match=f"byte {len(good)}: .*'ü,NA'"):
        total_of(write(f"{good}ü,NA\n".encode("cp1252")), encoding="cp1252", batch_bytes=700)


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding(write, name):
    with pytest.raises(hg.Error, match=f"encoding is '{name}', but must be an encoding"):
        dataset(write("a\n"), "cpu", encoding=name)


def test_a_task_takes_the_flag():
    words = "map", "grep", "--param", "pattern=€", "--encoding", "cp1252", "--device", "cpu"
    assert cli(*words, stdin=b"5 \x80\n6 $\n").stdout.rstrip() == "5 €".encode()


def test_only_a_doubtful_file_needs_the_library(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "charset_normalizer", None)
    assert total_of([write("é\n1\n", "a"), write("é\n2\n".encode("utf-16"), "b")]) == 3
    assert lines_of(write(b"caf\xe9\n")) == [b"caf\xe9"]
    with pytest.raises(hg.Error, match="Pass --encoding, or `pip install charset-normalizer`"):
        total_of(write(b"unseen caf\xe9\n1\n"))


@pytest.mark.parametrize("given, codec", [("utf-16", "utf-16-le"), ("cp1252", "cp1252"), ("bytes", "utf-8")])
def test_a_typed_table_is_sampled_in_the_encoding_that_is_given(given, codec, write):
    path = write("name,n\nä,1\nb,2\n".encode(codec))
    found = dataset(path, "cpu", encoding=given).to_arrow().to_pydict()
    assert found == {"name": ["ä", "b"], "n": [1, 2]}
