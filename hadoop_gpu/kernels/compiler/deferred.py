"""Has LLVM work on a CPU's kernel once, as a whole.

Numba would optimise each function and make machine code of it, and then do both again within each of its callers.
"""

import functools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler, registry


class _Library(codegen.CPUCodeLibrary):
    """One function's code. Numba never runs it."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def __init__(self, maker: Any, name: str) -> None:
        super().__init__(maker, name)
        self._written: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self._written.append(module)

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def optimised(self, entry: str) -> Any:
        """Returns a module with the function and all that it calls, in which only `entry` is visible."""
        whole = self._joined()
        module = whole._final_module
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name != entry:
                symbol.linkage = "internal"
        whole._optimize_final_module()
        return whole._final_module

    def _get_module_for_linking(self) -> Any:
        """For a function of Numba's own that calls this one."""
        whole = self._joined()
        whole._finalized = True
        return whole._get_module_for_linking()

    def _joined(self) -> Any:
        """Returns an ordinary library."""
        libraries = [self]
        for library in libraries:
            if isinstance(library, _Library):
                libraries += [
                    each for each in dict.fromkeys(library._linking_libraries) if each not in libraries
                ]
        whole = codegen.AOTCodeLibrary(self._codegen, self.name)
        # Numba's own come last, since LLVM takes from them only what has been called so far.
        for library in sorted(libraries, key=lambda each: not isinstance(each, _Library)):
            own = library._parsed if isinstance(library, _Library) else library._get_module_for_linking()
            whole._final_module.link_in(own, preserve=True)
        return whole

    @functools.cached_property
    def _parsed(self) -> Any:
        """Each function is tidied before it is inlined, or some kernels would be a tenth slower."""
        own = codegen.AOTCodeLibrary(self._codegen, self.name)
        while self._written:
            own.add_ir_module(self._written.pop(0))
        return own._final_module


def text_of(library: Any) -> tuple[str, list[Any]]:
    """A library's own module, and the libraries that it calls. One of Numba's own holds all that it calls."""
    if isinstance(library, _Library):
        return str(library._parsed), library._linking_libraries
    return str(library._get_module_for_linking()), []


def libraries_of(texts: Sequence[str]) -> list[_Library]:
    return list(map(_library_of, texts))


@functools.cache
def _library_of(text: str) -> _Library:
    """There is one for each text, so that no function is defined twice."""
    library = _Library(registry.cpu_target.target_context.codegen(), "helper")
    library._parsed = binding.parse_assembly(text)
    for function in library._parsed.functions:
        if function.linkage == binding.Linkage.linkonce_odr:
            function.linkage = "weak_odr"  # Or LLVM would drop it, if its only caller were linked later.
    return library


class DeferringCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
