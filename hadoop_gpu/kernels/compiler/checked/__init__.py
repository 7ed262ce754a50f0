"""The rewriting pass that gives job code Python's meaning.

`translation` turns a function's bytecode into steps, with its helpers inlined. Each step is one of this package's
operations, which picks its code by the operands' types, and either gives Python's value or ends the record with a
status from `faults`. Numba only infers the types and lowers the steps. Floats and NumPy's numbers have types that Numba
has no operations for, so whatever the pass does not know fails to compile instead of taking Numba's meaning.
"""
