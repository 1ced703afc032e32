"""From the bytes of a YAML file to its node tree, within limits."""

import codecs
import os
import stat

import yaml

from gdrwatch.config.syntax import pasted_mistake, syntax_mistake

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 20
_OWN_TAGS = "tag:yaml.org,2002:"


class ConfigError(Exception):
    """The message names the file, the line where there is one, and the likely fix."""


def load_document(path: str, *, allow_empty: bool = True) -> yaml.Node | None:
    text = _decode(_read(path), path)
    if not (allow_empty or text.strip()):
        raise ConfigError(f"{path}: it is empty, as after a failed write; to return to the defaults, write {{}} in it")
    if mistake := pasted_mistake(text):
        raise ConfigError(f"{path}:{mistake[0]}: {mistake[1]}")
    try:
        _check_events(text, path)
        node: yaml.Node | None = yaml.compose(text, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line, advice = syntax_mistake(error, text)
        raise ConfigError(f"{path}:{line}: {advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        advice = "save it as UTF-8" if "\0" in text else "remove it"
        raise ConfigError(f"{path}:{line}: a control character, so this is not a YAML text file; {advice}") from None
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


def _check_events(text: str, path: str) -> None:
    depth = 0
    for event in yaml.parse(text, Loader=yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        line = event.start_mark.line + 1 if event.start_mark else 1
        if not (getattr(event, "tag", None) or _OWN_TAGS).startswith(_OWN_TAGS):
            raise ConfigError(f"{path}:{line}: tags such as !ENV and !include do nothing here; write the value itself")
        if depth > MAX_DEPTH:
            raise ConfigError(f"{path}:{line}: nested more than {MAX_DEPTH} deep")
