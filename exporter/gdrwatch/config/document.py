"""From the bytes of a YAML file to its node tree, within limits."""

import codecs
import os
import stat

import yaml

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20


class ConfigError(Exception):
    """The message names the file, the line where there is one, and the likely fix."""


def load_document(path: str) -> yaml.Node | None:
    text = _decode(_read(path), path)
    try:
        _check_depth(text, path)
        node: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{path}:{line}: {_syntax_advice(error)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path}: holds control characters, so it is not a YAML text file") from None
    return node


def _read(path: str) -> bytes:
    try:
        # Opened without blocking, so that a FIFO with no writer cannot hang a reload.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                os.set_blocking(file.fileno(), True)
            data = file.read(MAX_BYTES + 1) or b""
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MAX_BYTES} bytes")
    return data


def _decode(data: bytes, path: str) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: not valid UTF-8; save the file as UTF-8") from None


def _check_depth(text: str, path: str) -> None:
    depth = 0
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise ConfigError(f"{path}:{line}: nested more than {MAX_DEPTH} deep")


def _syntax_advice(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "not valid YAML"
    if "\\t" in problem:
        return "a tab, which YAML does not allow here; use spaces"
    if "another document" in problem:
        return "a second YAML document; remove the '---' line"
    if "alias" in problem or "alias" in (error.context or ""):
        return "a value that starts with * must be in quotes"
    if "mapping values" in problem or "block end" in problem:
        return f"{problem}; check the indentation, and that each key ends in ': '"
    return problem
