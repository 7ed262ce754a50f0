"""Hadoop Pipes' binary protocol, from the child's side: bytes in, events out, and no I/O.

A message is its code and its fields. Numbers are VLongs; strings are a VLong length and that many bytes.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from hadoop_gpu.pipes.fields import Fields, Incomplete, ProtocolError, encode_vlong
from hadoop_gpu.storage import Split

_START, _SET_JOB_CONF, _SET_INPUT_TYPES, _RUN_MAP, _MAP_ITEM, _RUN_REDUCE = range(6)
_REDUCE_KEY, _REDUCE_VALUE, _CLOSE, _ABORT, _AUTH_REQUEST = range(6, 11)
_OUTPUT, _STATUS, _PROGRESS, _DONE = b"\x32", b"\x34", b"\x35", b"\x36"
_REGISTER_COUNTER, _INCREMENT_COUNTER, _AUTH_RESPONSE = b"\x37", b"\x38", b"\x39"

# State: {message allowed there: next state}. Hadoop sends no CLOSE after RUN_MAP without a Java reader.
_NEXT_STATE: dict[str, dict[int, str]] = {
    "authentication": {_AUTH_REQUEST: "start"},
    "start": {_START: "settings", _ABORT: "aborted"},
    "settings": {_SET_JOB_CONF: "task", _ABORT: "aborted"},
    "task": {_RUN_MAP: "input types", _RUN_REDUCE: "first key", _ABORT: "aborted"},
    "input types": {_SET_INPUT_TYPES: "map items", _ABORT: "aborted"},
    "map items": {_MAP_ITEM: "map items", _CLOSE: "finished", _ABORT: "aborted"},
    "first key": {_REDUCE_KEY: "reduce values", _CLOSE: "finished", _ABORT: "aborted"},
    "reduce values": {
        _REDUCE_KEY: "reduce values",
        _REDUCE_VALUE: "reduce values",
        _CLOSE: "finished",
        _ABORT: "aborted",
    },
    "finished": {_ABORT: "aborted"},
    "aborted": {},
}
# What Java offers for hadoop.security.secret-manager.key-generator.algorithm.
_HASHES = ["sha1", "sha256", "sha512", "sha384", "sha224", "sha512_256", "sha512_224", "md5"]
_HASHES += ["sha3_224", "sha3_256", "sha3_384", "sha3_512"]


class AuthRequest(NamedTuple):
    digest: bytes
    challenge: bytes


class Start(NamedTuple):
    version: int


class JobConf(NamedTuple):
    settings: dict[str, str]


class RunMap(NamedTuple):
    split: bytes
    reducers: int
    java_reader: bool


class InputTypes(NamedTuple):
    key_class: str
    value_class: str


class MapItems(NamedTuple):
    keys: list[bytes]
    values: list[bytes]


class RunReduce(NamedTuple):
    partition: int  # always 0; the real one is mapreduce.task.partition
    java_writer: bool


class ReducePairs(NamedTuple):
    """The key is repeated for each of its values, which may go on in the next event."""

    keys: list[bytes]
    values: list[bytes]


class Close(NamedTuple):
    """The input has ended."""


class Abort(NamedTuple):
    """Hadoop has given the task up."""


Event = (
    AuthRequest | Start | JobConf | RunMap | InputTypes | MapItems | RunReduce | ReducePairs | Close | Abort
)


class Decoder:
    """Tell events apart by their type: as tuples, Close() equals Abort(), and both are false."""

    def __init__(self) -> None:
        self._state = "authentication"
        self._reduce_key = b""
        self._data = b""
        self._position = 0
        # New bytes are joined to the old only once they can complete something, so nothing is copied often.
        self._fed: list[bytes] = []
        self._unread = 0
        self._needed = 1

    def feed(self, data: bytes | bytearray | memoryview) -> None:
        self._fed.append(bytes(data))
        self._unread += len(self._fed[-1])

    def events(self) -> Iterator[Event]:
        """Yields what has arrived whole. The rest waits for the next call."""
        while self._unread >= self._needed:
            if self._fed:
                self._data = b"".join([memoryview(self._data)[self._position :], *self._fed])
                self._position, self._fed = 0, []
            try:
                event = self._next_event()
            except Incomplete as incomplete:
                self._needed = incomplete.end - self._position
            else:
                if event is not None:
                    yield event

    def end(self) -> None:
        """Call when the connection has closed and `events()` is exhausted."""
        if self._unread:
            raise ProtocolError(f"Hadoop closed the Pipes connection {self._unread} bytes into a message")
        if self._state not in ("finished", "aborted"):
            raise ProtocolError(f"Hadoop closed the Pipes connection while the task awaited {self._state}")

    def _next_event(self) -> Event | None:
        code = self._data[self._position]
        state = _NEXT_STATE[self._state].get(code)
        if state is None:
            raise ProtocolError(f"Hadoop sent Pipes message {code} in state '{self._state}', out of order")
        event: Event | None
        if code == _MAP_ITEM:
            event, end = self._map_items()
        elif code in (_REDUCE_KEY, _REDUCE_VALUE):
            event, end = self._reduce_pairs()
        else:
            fields = Fields(self._data, self._position + 1)
            event, end = _control_event(code, fields), fields.position
        self._state = "finished" if isinstance(event, RunMap) and not event.java_reader else state
        self._position, self._unread, self._needed = end, len(self._data) - end, 1
        return event

    def _map_items(self) -> tuple[MapItems, int]:
        data, position, size = self._data, self._position, len(self._data)
        keys, values = [], []
        try:
            while data[position] == _MAP_ITEM:
                if (length := data[position + 1]) < 128:
                    key_end = position + 2 + length
                    length = data[key_end]
                    start = key_end + 1
                    if length == 0x8F:  # VLongs of one and two more bytes
                        length = data[start]
                        start += 1
                    elif length == 0x8E:
                        length = data[start] << 8 | data[start + 1]
                        start += 2
                    elif length > 127:
                        length = size  # any other form takes the general way
                    if (end := start + length) <= size:
                        keys.append(data[position + 2 : key_end])
                        values.append(data[start:end])
                        position = end
                        continue
                fields = Fields(data, position + 1)
                key, value = fields.string(), fields.string()
                keys.append(key)
                values.append(value)
                position = fields.position
        except (IndexError, Incomplete):
            if not keys:  # the general way says how much is missing
                fields = Fields(data, position + 1)
                fields.string(), fields.string()
        return MapItems(keys, values), position

    def _reduce_pairs(self) -> tuple[ReducePairs | None, int]:
        data, position, size = self._data, self._position, len(self._data)
        key, keys, values = self._reduce_key, [], []
        try:
            while (code := data[position]) == _REDUCE_VALUE or code == _REDUCE_KEY:
                length = data[position + 1]
                if length < 128 and (end := position + 2 + length) <= size:
                    string = data[position + 2 : end]
                else:
                    fields = Fields(data, position + 1)
                    string, end = fields.string(), fields.position
                position = end
                if code == _REDUCE_KEY:
                    key = string
                else:
                    keys.append(key)
                    values.append(string)
        except (IndexError, Incomplete):
            if position == self._position:  # the general way says how much is missing
                Fields(data, position + 1).string()
        self._reduce_key = key
        return ReducePairs(keys, values) if keys else None, position


def _control_event(code: int, fields: Fields) -> Event:
    if code == _AUTH_REQUEST:
        return AuthRequest(fields.string(), fields.string())
    if code == _START:
        if version := fields.number():
            raise ProtocolError(f"Hadoop speaks version {version} of the Pipes protocol; only 0 is known")
        return Start(version)
    if code == _SET_JOB_CONF:
        count = fields.length()
        if count % 2:
            raise ProtocolError(f"Hadoop sent {count} strings as the job's settings, which come in pairs")
        return JobConf({fields.text(): fields.text() for _ in range(count // 2)})
    if code == _RUN_MAP:
        return RunMap(fields.string(), fields.number(), bool(fields.number()))
    if code == _SET_INPUT_TYPES:
        return InputTypes(fields.text(), fields.text())
    if code == _RUN_REDUCE:
        return RunReduce(fields.number(), bool(fields.number()))
    return Close() if code == _CLOSE else Abort()


def decode_file_split(data: bytes) -> Split:
    """Reads RunMap.split as a mapred.FileSplit."""
    try:
        fields = Fields(data, 0)
        split = Split(fields.text(), *struct.unpack(">qq", data[fields.position :]))
        if split.url and split.start >= 0 and split.length >= 0:
            return split
    except (Incomplete, ProtocolError, struct.error):
        pass
    raise ProtocolError("the task's split is not a FileSplit; this InputFormat needs Pipes' Java reader")


def auth_response(secret: bytes, request: AuthRequest) -> bytes:
    """Checks that Hadoop knows the job's secret, and shows that the child does too."""
    import binascii
    import hmac

    def sign(message: bytes, algorithm: str) -> bytes:
        return binascii.b2a_base64(hmac.digest(secret, message, algorithm), newline=False)

    # A site chooses the hash, and the job's settings come only after this.
    for algorithm in _HASHES:
        try:
            if hmac.compare_digest(sign(request.challenge, algorithm), request.digest):
                return _AUTH_RESPONSE + _string(sign(request.digest, algorithm))
        except ValueError:  # This Python lacks it, or FIPS mode forbids it.
            continue
    raise ProtocolError("Pipes authentication failed: the other end does not know the job's secret")


def output(key: bytes, value: bytes) -> bytes:
    return b"".join((_OUTPUT, encode_vlong(len(key)), key, encode_vlong(len(value)), value))


def status(message: str) -> bytes:
    return _STATUS + _text(message)


def progress(fraction: float) -> bytes:
    return _PROGRESS + struct.pack(">f", fraction)


def done() -> bytes:
    return _DONE


def register_counter(counter_id: int, group: str, name: str) -> bytes:
    """Hadoop requires the ids to run 0, 1, 2..."""
    return _REGISTER_COUNTER + encode_vlong(counter_id) + _text(group) + _text(name)


def increment_counter(counter_id: int, amount: int) -> bytes:
    return _INCREMENT_COUNTER + encode_vlong(counter_id) + encode_vlong(amount)


def _string(data: bytes) -> bytes:
    return encode_vlong(len(data)) + data


def _text(text: str) -> bytes:
    return _string(text.encode(errors="backslashreplace"))
