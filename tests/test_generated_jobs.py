"""Random job bodies give plain Python's value, or a bad record."""

import random

import pytest
from python_meaning import compare, differs

CONSTANTS = ["0", "1", "-1", "2", "7", "255", "10**9", "2**53", "2**62", "0xFFFFFFFF", "(2**64 - 1)", "True"]
FRACTIONS = ["0.5", "-2.5", "0.0", "1e18", "math.inf"]
OF_ONE = ["abs", "int", "float", "round", "bool", "math.floor", "math.ceil", "-", "not "]


class Writer:
    """Most operands suit their operator, so that most bodies get as far as a value."""

    def __init__(self, seed, has_floats):
        self.random, self.has_floats = random.Random(seed), has_floats
        self.pick = self.random.choice

    def integer(self, depth):
        if depth == 0:
            return self.pick(
                ["a", "b", "a % 9", "b % 70", "len(text)", "text[0]", "text[b % 5 - 2]", "n", *CONSTANTS]
            )
        left, right = self.integer(depth - 1), self.integer(self.random.randrange(depth))
        return self.pick(
            [
                f"({left} {self.pick(['+', '-', '*', '//', '%', '&', '|', '^'])} {right})",
                f"(({left}) {self.pick(['<<', '>>'])} ({right}) % 67 - 1)",
                f"(({left}) * ({right}) + {self.integer(0)} & {self.pick(['0xFFFF', '(2**64 - 1)'])})",
                f"{self.pick(['~', '-', 'abs'])}({left})",
                f"int({self.number(depth - 1)})",
                f"({self.condition(depth - 1)})",
                f"len(text[{left}:{right}])",
            ]
        )

    def number(self, depth):
        if not self.has_floats:
            return self.integer(depth)
        if depth == 0:
            return self.pick(["x", "y", "u", "v", "u", "v", self.pick(FRACTIONS), self.integer(0)])
        left, right = self.number(depth - 1), self.number(self.random.randrange(depth))
        return self.pick(
            [
                f"({left} {self.pick(['+', '-', '*', '/', '//', '%', 'or', 'and'])} {right})",
                f"({left}) ** ({self.integer(0)} % 7 - 3)",
                f"({self.pick(OF_ONE)}({left}))",
                f"{self.pick(['min', 'max'])}({left}, {right})",
                f"({left} if {self.condition(0)} else {right})",
                self.integer(depth),
            ]
        )

    def condition(self, depth):
        return f"({self.number(depth)}) {self.pick(['<', '<=', '==', '!=', '>'])} ({self.number(0)})"

    def statement(self, depth):
        def inner():
            return [f"    {line}" for line in self.statement(depth - 1)]

        kind = self.random.randrange(7 if depth else 4)
        if kind < 4:
            return [
                [f"{self.pick('uv')} = {self.number(2)}"],
                [f"{self.pick('uv')} {self.pick('+-*')}= {self.number(1)}"],
                [f"n = {self.integer(2)}"],
                [f"u, v = v, {self.number(1)}"],
            ][kind]
        if kind == 4:
            return [f"if {self.condition(1)}:", *inner(), "else:", *inner()]
        if kind == 5:
            return [f"for n in {self.pick(['text', 'range(a % 4)', 'text[::-2]'])}:", *inner()]
        jump = self.pick(["break", "continue", "return u"])
        return ["for _ in range(3):", *inner(), f"    if {self.condition(0)}: {jump}"]

    def body(self):
        statements = [line for _ in range(2) for line in self.statement(2)]
        return "\n".join(
            ["u, v, n = a % 100, 1, b % 10", *statements, self.pick(["u + v", "u - n", "v * n + u"])]
        )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_generated_bodies(device, seed, write):
    # A GPU's last bits may differ, and a later comparison or rounding would magnify them.
    writer = Writer(seed, has_floats=device == "cpu" and seed != 1)
    cases = compare([writer.body() for _ in range(12)], device, write, most=300)
    assert [case for case in cases if differs(case, device)][:3] == []
    assert sum(bool(case.found) for case in cases) > sum(bool(case.python) for case in cases) / 2 > 500
