"""Turns PTX into a GPU's own code, which also loads on a driver older than the toolkit."""

from cuda.core import Linker, LinkerOptions, ObjectCode

from hadoop_gpu.errors import DeviceError


def link(ptx: bytes, architecture: int) -> bytes:
    try:
        linker = Linker(ObjectCode.from_ptx(ptx), options=LinkerOptions(arch=f"sm_{architecture}"))
        return bytes(linker.link("cubin").code)
    except Exception as error:
        raise DeviceError(f"cannot build for sm_{architecture}: {error}") from error
