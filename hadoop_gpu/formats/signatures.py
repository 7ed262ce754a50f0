"""What a file holds, told from its first bytes, as a name may say nothing."""

import re

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.compression import has_control_bytes

PARQUET, ORC, AVRO, NPY, TEXT = "Parquet", "ORC", "Avro", "a NumPy array", "text"
BINARY = (PARQUET, ORC, AVRO, NPY)
_ORC, _AVRO = (
    rb"ORC(?=([^\0]*\0){4})(..[\0-\x03]|\n.[\n\x12]|[\0\x11])",
    rb"Obj\x01[\x01-\x7f].{0,2000}avro\.",
)
_EXPORT, _UNPACK = "save the table as CSV or Parquet", "unpack it first"
# Text may start with some of these letters too, so they count only in a file that has control bytes.
_NOT_READ = {
    rb"SEQ[\x04\x05]": ("an old SequenceFile", "save it as text, which `hadoop fs -text` can do"),
    rb"RCF\x01": ("an RCFile", _EXPORT),
    rb"ARROW1\0\0|\xff{4}.{3}\0.\0\0\0|FEA1\0": ("Arrow", _EXPORT),
    rb"PARE.{3}\0": ("encrypted Parquet", "decrypt it first"),
    rb"\x89HDF\r\n|CDF[\x01\x02\x05]\0": ("HDF5 or NetCDF", _EXPORT),
    rb"SQLite format 3\0|.{8}DUCK.\0\0\0": ("a database", _EXPORT),
    rb"\x80([\x04\x05]\x95.{4}\0{4}|[\x02\x03](c\w|[\]}]q\0))": ("a Python pickle", _EXPORT),
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0|\$FL[23]@|\0{12}\xc2\xea\x81": (
        "a Stata, SPSS or SAS file",
        _EXPORT,
    ),
    rb"MATLAB 5\.0 MAT|(RDX\d\n)?X\n\0{3}[\x02\x03]": ("a MATLAB or R file", _EXPORT),
    rb"PK(\x03\x04|\x05\x06|\x07\x08)": (
        "a zip archive, as .xlsx and .npz files are",
        f"unpack it, or {_EXPORT}",
    ),
    rb"\xd0\xcf\x11\xe0": ("an Office document", _EXPORT),
    rb".{148}[0-7 ]{6}(\0 | \0|[0-7][\0 ]).{101}(ustar|\0{8})": ("a tar archive", _UNPACK),
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07": ("a 7z or RAR archive", _UNPACK),
    rb"\x1f\x9d[\x89-\x90]|LZIP\x01|\x02\x21\x4c\x18|\x82SNAPPY\0": (
        "data from compress, lzip, legacy LZ4 or snappy-java",
        "decompress it first",
    ),
    rb"%PDF-\d\.\d|\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|\x7fELF[\x01\x02]": (
        "binary data (a PDF, a picture or a program)",
        "leave it out of the input",
    ),
}


def form_of(top: bytes) -> str:
    """One of `BINARY`, or TEXT for anything else."""
    if top.startswith((b"ORC", b"Obj")):
        return ORC if re.match(_ORC, top, re.DOTALL) else AVRO if re.match(_AVRO, top, re.DOTALL) else TEXT
    if top.startswith(b"\x93NUMPY"):
        return NPY
    # A header may start with these letters too.
    return PARQUET if top.startswith(b"PAR1") and re.match(rb"PAR1(\0|[^\r\n]{0,60}\x15)", top) else TEXT


def require_lines(name: str, top: bytes, rows: bool) -> None:
    """Refuses the formats that are not lines of text. `rows` says whether the job reads tables."""
    if (form := form_of(top)) != TEXT:
        raise Error(
            f"{name} is {form}, which cannot be read as a stream of lines. It must be an uncompressed file "
            "that tasks read themselves: use --route direct"
            if rows
            else f"{name} is {form}, which has no lines. Give the job input=hg.Table() or hg.Rows(), or save it as text"
        )
    if has_control_bytes(top):
        for pattern, (what, remedy) in _NOT_READ.items():
            if re.match(pattern, top, re.DOTALL):
                raise Error(f"{name} looks like {what}; {remedy}")


def is_json(name: str, head: bytes) -> bool:
    """Whether a text table is JSON lines. One JSON document of many lines is refused."""
    # A comment on top is a bad record, but must not make the file pass for CSV.
    start = re.sub(rb"\A(\xef\xbb\xbf)?\s*((#|//|```).*\s+)*", b"", head[:4096])
    if re.match(rb'\[\s*\{\s*"|\{ *[\r\n]\s*"', start):
        raise Error(
            f"{name} is one JSON document, but a table needs an object on each line; `jq -c '.[]'` makes "
            "those of an array"
        )
    return bool(re.match(rb'\{ *("([^"\\]|\\.)*" *:|\} *[\r\n])', start))


def require_text(name: str, top: bytes) -> None:
    """For the top of a text table."""
    require_lines(name, top, True)
    if b"\0" in top[:64]:
        raise Error(f"{name} looks like binary data, not a table. If it is text, name its --encoding")
