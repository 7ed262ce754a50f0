"""Cuts Numba's pages of errors down to the user's line and one reason."""

import contextlib
import linecache
import os
import re
import traceback
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType

from numba.core.errors import TypingError

from hadoop_gpu.errors import CompileError, DeviceError
from hadoop_gpu.kernels import references

_TOOLKIT = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
# The file name of code that the compiler makes itself.
NO_FILE = "<job code>"
_PLACE = re.compile(r'File "(.+?)", line (\d+)|(?:at|from) (\S.*?\.py) \((\d+)\)')
_NOISE = re.compile(r"Failed in |During: |Pass |File \"|\s|$")
_WAY_OUT_IF_UNCHECKED = "Less compiles without the checks, so leave out -D hadoop_gpu.checked=false."
_WAY_OUT = (
    'See "What compiled code may do" in the manual, or run a mapper as ordinary Python with compile=False.'
)
# These are mistakes in any Python, so that way out would not help.
_MISTAKE = re.compile(
    r"has no column|is not defined|`out` has|emits named fields|a key's rows are|row has no `get`|A line is bytes"
    r"|Write a date as"
)
_PLAINER = (
    (r"Refused: (.*)", r"\1"),
    (r"NRT required|Only accept returning of array", "job code cannot allocate arrays, lists or strings"),
    (r"Untyped global name '(\w+)'", r"`\1` is not available in job code"),
    (r"name '(\w+)' is not defined", r"`\1` is not defined"),
    (r"Unknown attribute '(\w+)' of type Output", r"`out` has `emit` and `count`, but no `\1`"),
    (r"Unknown attribute '(\w+)' of type (.*)", r"\2 has no `\1` in job code"),
    (
        r"Function\(<class '(int|float)'>\) found for signature:\s+>>> \w+\((?:readonly )?array\(uint8",
        r"to read text as a number, use hg.to_\1",
    ),
    (
        r"Cannot unify .*?(?:Tuple\(|a tuple).* and .*?(?:Tuple\(|a tuple).* for '",
        "one variable cannot hold tuples that differ in length or shape; use a list, or two variables",
    ),
    (r"Cannot unify (.*?) and (.*?) for '", r"one variable cannot hold both \1 and \2; use two variables"),
    (r"Cannot modify readonly array|setitem\(readonly", "records and parameters are read-only"),
    (
        r"No implementation of function Function\(<.*>\) found for signature:\s+>>> (\w+)\((.*)\)",
        r"`\1` does not take \2",
    ),
)
# Numba's names for types. Each holds no brackets but those that it shows, so the inner ones are replaced first.
_TYPES = (
    (r"(readonly )?array\(uint8, 1d, \w\)", "bytes"),
    (r"(readonly )?array\([^()]*\)", "an array"),
    (r"Literal\[(\w+)\]\([^()]*\)", r"\1"),
    (r"OptionalType\(([^()]*)\)", r"\1 or None"),
    (r"(Uni)?Tuple\([^()]*\)", "a tuple"),
    (r"(iter|zip|enumerate|Zip)\([^()]*\)|range_iter_int64", "an iterator"),
    (r"range_state_int64", "a range"),
    (r"(?<![.\w])(int|float)64\b", r"\1"),
    (r"\bunicode_type\b", "a string"),
)


class CalleeError(Exception):
    """Carries an error past Numba, which would keep its text but lose its location."""


class LocatedError(Exception):
    """An error in job code, with its function and line if it has them."""

    def __init__(self, text: str, line: tuple[CodeType, int] | None) -> None:
        super().__init__(text + (f'\nFile "{line[0].co_filename}", line {line[1]}' if line else ""))


def refusal(reason: str) -> Exception:
    """An error for a primitive to raise while it is typed. The user sees just the reason."""
    return TypingError(f"Refused: {reason}")


@contextlib.contextmanager
def short_errors(kernel: FunctionType, device: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except DeviceError:
        raise
    except Exception as error:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        if isinstance(error, RecursionError):
            text = "job code cannot be recursive"
        path, line = _users_place(text, error) or _users_function(kernel)
        source, reason = linecache.getline(path, line).strip(), _reason(text, path, error)
        lines = [
            f"{path}:{line}: cannot compile for the {device}: {reason}",
            f"    {source}",
        ]
        way_out = _WAY_OUT if references.checked_part(kernel) else _WAY_OUT_IF_UNCHECKED
        lines += [] if path.startswith(_TOOLKIT) or _MISTAKE.search(reason) else [way_out]
        raise CompileError("\n".join(lines)) from error


def _users_place(text: str, error: BaseException) -> tuple[str, int] | None:
    places = [(match[1] or match[3], int(match[2] or match[4])) for match in _PLACE.finditer(text)]
    # Some errors have their location only on themselves, or in the frames that they came through.
    error = error.__cause__ or error
    frames = reversed([frame.f_locals for frame, _ in traceback.walk_tb(error.__traceback__)])
    for holder in (error, *(frame.get(name) for frame in frames for name in ("inst", "self"))):
        if getattr(location := getattr(holder, "loc", None), "line", None):
            places.append((location.filename, location.line))  # type: ignore[union-attr]
    for path, line in places:
        is_typed_in = path.startswith("<") and path != NO_FILE
        path = path if is_typed_in else os.path.abspath(path)
        if is_typed_in or (
            os.path.exists(path)
            and not path.startswith(_TOOLKIT)
            and not re.search(r"/(numba|llvmlite)\w*/", path)
        ):
            return path, line
    return None


def _users_function(kernel: FunctionType) -> tuple[str, int]:
    held = [kernel]
    for function in held:
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        held += [each for each in cells if isinstance(each, FunctionType) and each not in held]
    code = next(filter(references.is_users, held), kernel).__code__
    return code.co_filename, code.co_firstlineno


def _reason(text: str, path: str, error: Exception) -> str:
    for pattern, plainer in _PLAINER:
        if matches := list(re.finditer(pattern, text)):
            reason = matches[-1].expand(plainer)
            for name, ours in () if pattern.startswith("Refused") else _TYPES * 4:
                reason = re.sub(name, ours, reason)
            return reason[:400]
    # Numba finds a common type for these, and then cannot convert to it.
    if any(frame.name == "tuple_to_tuple" for frame in traceback.extract_tb(error.__traceback__)[-1:]):
        return "one variable cannot hold both a named tuple and a plain tuple; make both of one kind"
    if not type(error).__module__.startswith("numba") and not isinstance(error, LocatedError | CalleeError):
        return (
            f"the toolkit's compiler has a fault ({type(error).__name__}: {text[:200].partition(chr(10))[0]})"
        )
    if path.startswith(_TOOLKIT):
        return next((line for line in text.splitlines() if not _NOISE.match(line)), text)[:200]
    return "compiled code cannot do what this line does"
