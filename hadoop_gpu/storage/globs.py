r"""Hadoop's globs: `*`, `?`, `[a-c]`, `[^a]` or `[!a]`, `{a,b/c}`, and `\` before a plain character."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hadoop_gpu.errors import Error
from hadoop_gpu.storage.base import FileStatus, FileSystem
from hadoop_gpu.storage.urls import child_url, name_of, parent_url

# One unit of a pattern: an escaped character, a whole set, or any other character.
_TOKEN = r"(?s)\\x[0-9a-fA-F]{2}|\\.|\[(?:\\.|[^\]\\])+\]|."


def has_glob(text: str) -> bool:
    return any(character in text for character in "*?[{\\")


def find_matches(pattern: str, files: FileSystem) -> list[FileStatus]:
    """Returns what a qualified pattern matches, sorted. Folders that exist as spelled are not patterns."""
    root = parent_url(pattern)
    while has_glob(root) and root != parent_url(root) and files.status(root) is None:
        root = parent_url(root)
    try:
        alternatives = _expand_braces(re.findall(_TOKEN, pattern.removeprefix(root)))
        return sorted({found for text in alternatives for found in _walk(root, text.split("/"), files)})
    except (ValueError, re.error) as error:
        raise Error(f"input {pattern} does not exist, and is not a valid pattern: {error}") from error


def _expand_braces(tokens: list[str]) -> list[str]:
    if "{" not in tokens:
        return ["".join(tokens)]
    opening = tokens.index("{")
    choices: list[list[str]] = [[]]
    depth = 0
    for index, token in enumerate(tokens[opening + 1 :], opening + 1):
        if token == "}" and not depth:
            before, after = tokens[:opening], tokens[index + 1 :]
            return [text for choice in choices for text in _expand_braces(before + choice + after)]
        if token == "," and not depth:
            choices.append([])
        else:
            depth += (token == "{") - (token == "}")
            choices[-1].append(token)
    raise ValueError("a { is never closed")


def _walk(url: str, components: list[str], files: FileSystem) -> Iterator[FileStatus]:
    if not components:
        if found := files.status(url):
            yield found
        return
    first, *rest = components
    tokens = re.findall(_TOKEN, first)
    if not any(token[0] in "*?[" for token in tokens):
        yield from _walk(child_url(url, "".join(map(_literal, tokens))) if first else url, rest, files)
        return
    expression = re.compile("".join(map(_translate, tokens)), re.DOTALL)
    folder = files.status(url)
    for entry in files.list(url) if folder and folder.is_dir else []:
        if not expression.fullmatch(name_of(entry.url)):
            continue
        if not rest:
            yield entry
        elif entry.is_dir:
            yield from _walk(entry.url, rest, files)


def _literal(token: str) -> str:
    if token == "\\":
        raise ValueError("it ends in a backslash")
    return chr(int(token[2:], 16)) if len(token) == len(r"\x00") else token[-1]


def _translate(token: str) -> str:
    if token == "[":
        raise ValueError("a [ is never closed")
    if token[0] == "[":
        negated = token[1] in "!^"
        members = re.findall(_TOKEN, token[1 + negated : -1])
        body = "".join("-" if member == "-" else re.escape(_literal(member)) for member in members)
        return f"[{'^' * negated}{body}]"
    return {"*": ".*", "?": "."}.get(token) or re.escape(_literal(token))
