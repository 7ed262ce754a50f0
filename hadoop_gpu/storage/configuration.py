"""Hadoop's settings, read from its *-site.xml files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from hadoop_gpu.errors import Error

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# In a Streaming task only lookups work: the environment has lost the names' spelling.
Configuration = Mapping[str, str]

_SITE_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml", "mapred-site.xml", "resource-types.xml")
_PACKAGED_FOLDER = "/etc/hadoop/conf"
_XINCLUDE = "{http://www.w3.org/2001/XInclude}"
_MAX_DEPTH = 20


def load_configuration(conf_dir: str | None = None) -> dict[str, str]:
    """Returns the site's settings with variables expanded. Hadoop's built-in defaults are not among them."""
    settings, _ = _read_folder(conf_dir)
    return {name: _expand(value, settings, (name,)) for name, value in settings.items()}


def final_names(conf_dir: str | None = None) -> set[str]:
    """The site's settings that a job cannot override."""
    return _read_folder(conf_dir)[1]


def _read_folder(conf_dir: str | None) -> tuple[dict[str, str], set[str]]:
    if conf_dir is not None and not os.path.isdir(conf_dir):
        raise Error(f"Hadoop's configuration folder {conf_dir} does not exist")
    folder = conf_dir or _configuration_folder()
    if folder is None:
        return {}, set()
    from hadoop_gpu.storage.older_names import CURRENT_NAMES

    settings: dict[str, str] = {}
    finals = set()
    for path in filter(os.path.exists, (os.path.join(folder, name) for name in _SITE_FILES)):
        for written, value, is_final in _properties(_parse(path), path, depth=0):
            name = CURRENT_NAMES.get(written, written)
            if name not in finals:
                settings[name] = value
            if is_final:
                finals.add(name)
    return settings, finals


def folder_in(home: str) -> str | None:
    """Where that Hadoop keeps its settings. A packaged one keeps them outside its home."""
    in_home = [os.path.join(home, name) for name in ("etc/hadoop", "libexec/etc/hadoop", "conf")]
    folders = list(filter(os.path.isdir, [*in_home, _PACKAGED_FOLDER]))
    # A Cloudera parcel has an etc/hadoop that holds only templates.
    filled = [folder for folder in folders if os.path.exists(os.path.join(folder, _SITE_FILES[0]))]
    return next(iter(filled or folders), None)


def installed_home() -> str | None:
    """The Hadoop in HADOOP_HOME, or else the one on PATH."""
    import shutil

    if home := os.environ.get("HADOOP_HOME"):
        return home
    command = shutil.which("hadoop")
    return os.path.dirname(os.path.dirname(os.path.realpath(command))) if command else None


def _configuration_folder() -> str | None:
    if folder := os.environ.get("HADOOP_CONF_DIR"):
        return folder
    return folder_in(home) if (home := installed_home()) else None


def integer_setting(conf: Configuration, name: str, default: int) -> int:
    text = (conf.get(name) or "").strip()
    try:
        return int(text, 16 if "0x" in text.lower() else 10) if text else default
    except ValueError:
        raise Error(f"{name} must be a whole number, not {text!r}") from None


def _parse(path: str) -> Element:
    from xml.etree import ElementTree

    try:
        return ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise Error(f"cannot read Hadoop's settings in {path}: {error}") from error


def _properties(element: Element, path: str, depth: int) -> Iterator[tuple[str, str, bool]]:
    # ElementInclude is of no use here: it has no xi:fallback.
    if element.tag == _XINCLUDE + "include":
        if depth == _MAX_DEPTH:
            raise Error(f"cannot read Hadoop's settings in {path}: its xi:include never ends")
        target = os.path.join(os.path.dirname(path), element.get("href", "").removeprefix("file:"))
        if os.path.exists(target) or element.find(_XINCLUDE + "fallback") is None:
            yield from _properties(_parse(target), target, depth + 1)
            return
    if element.tag == "property":
        name, value, final = (element.findtext(tag) or element.get(tag) for tag in ("name", "value", "final"))
        if name and value:
            yield name.strip(), value, final == "true"
        return
    for child in element:
        yield from _properties(child, path, depth)


def _expand(text: str, settings: Configuration, enclosing: tuple[str, ...]) -> str:
    """Replaces each ${name}, innermost first. Unknown and circular ones stay as written."""
    import re

    def replace(match: re.Match[str]) -> str:
        value = None if match[1] in enclosing else _variable(match[1], settings)
        return match[0] if value is None else _expand(value, settings, (*enclosing, match[1]))

    expanded = re.sub(r"\$\{([^${} ]+)\}", replace, text)
    nested = re.search(r"\$\{[^}]*\$\{", text)
    if nested and expanded != text and len(enclosing) < _MAX_DEPTH:
        return _expand(expanded, settings, (*enclosing, ""))
    return expanded


def _variable(name: str, settings: Configuration) -> str | None:
    if name.startswith("env."):
        variable, has_default, default = name.removeprefix("env.").partition("-")
        if has_default and variable.endswith(":"):
            return os.environ.get(variable[:-1]) or default
        return os.environ.get(variable, default if has_default else None)
    if name == "user.name":
        return login_name()
    if name == "user.home":
        return os.path.expanduser("~")
    from hadoop_gpu.storage.older_names import CURRENT_NAMES

    return settings.get(CURRENT_NAMES.get(name, name))


def login_name() -> str:
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # a container may run under a number that has no name
        return os.environ.get("USER") or str(os.geteuid())
