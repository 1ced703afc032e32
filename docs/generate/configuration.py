import ast
import inspect as reflection
import itertools
from collections.abc import Iterator

import msgspec
from msgspec import inspect

from docs.generate.markdown import table
from gdrwatch.config.document import MAX_BYTES, MAX_DEPTH
from gdrwatch.config.schema import Config

_INTRODUCTION = f"""# Configuration

gdrwatch needs no configuration. To change something, pass a YAML file with `--config.file`:

```yaml
sources:
  nccl:
    libraries: [/opt/venv/lib/python3.11/site-packages/nvidia/nccl/lib/libnccl.so.2]
  rdma:
    management_devices: [mlx5_bond_0]
findings:
  sshd_pressure: {{hold: 2m}}
```

`serve` reads only the file that it is given. On a live node, `check`, `probe`, `snapshot` and the other commands that
look at it read `/etc/gdrwatch/gdrwatch.yml` if they are given none, and so judge as the installed daemon does. For the
defaults instead, pass `/dev/null`.

`gdrwatch config check FILE` validates a file. A tab, a duplicate key, an unknown key or a bad value is refused, with
the line and the likely fix. SIGHUP reloads the file; if it is bad, or has become empty, the old settings stay and
`gdrwatch_config_last_reload_successful` is 0.

Times are seconds, or text such as `500ms`, `5m`, `1h30m` and `2d`. A list of one may be written as its value. CRLF, a
byte-order mark, UTF-16, quoted numbers, anchors and merge keys all read as you would expect. The dots in the keys
below stand for nesting. `~` and `$VARIABLES` are not expanded.
The file may hold {MAX_BYTES >> 20} MiB, nested {MAX_DEPTH} deep.
"""
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def page() -> str:
    root = inspect.type_info(Config)
    assert isinstance(root, inspect.StructType)
    sections = (
        f"\n## `{field.name}`\n\n" + table(("Key", "Default", "Meaning"), _rows(root, field, "", Config()))
        for field in root.fields
    )
    return _INTRODUCTION + "".join(sections)


def _rows(owner: inspect.StructType, field: inspect.Field, prefix: str, defaults: object) -> Iterator[tuple[str, ...]]:
    name, default = prefix + field.encode_name, getattr(defaults, field.name, field.default)
    if default is msgspec.NODEFAULT and callable(field.default_factory):
        default = field.default_factory()
    kind, is_time = _plain(field.type)
    inner, suffix = kind, ""
    if isinstance(kind, inspect.DictType):
        inner, suffix = _plain(kind.value_type)[0], ".NAME"
    elif isinstance(kind, inspect.VarTupleType):
        inner, suffix = _plain(kind.item_type)[0], "[]"
    description = _description(owner.cls, field.name)
    if not isinstance(inner, inspect.StructType):
        if not description:
            raise ValueError(f"{owner.cls.__name__}.{field.name} has no description")
        yield f"`{name}`", _shown(default, is_time), description
        return
    if description:
        yield f"`{name}`", "", description
    for each in inner.fields:
        yield from _rows(inner, each, f"{name}{suffix}.", None if suffix else default)


def _plain(kind: inspect.Type) -> tuple[inspect.Type, bool]:
    if isinstance(kind, inspect.UnionType):
        kind = next(member for member in kind.types if not isinstance(member, inspect.NoneType))
    return (kind.type, "duration" in (kind.extra or {})) if isinstance(kind, inspect.Metadata) else (kind, False)


def _description(section: type, name: str) -> str:
    """The string under the field, in the section or in the one that it extends."""
    for base in section.__mro__:
        if base.__module__.startswith("gdrwatch"):
            (definition,) = ast.parse(reflection.getsource(base)).body
            assert isinstance(definition, ast.ClassDef)
            for pair in itertools.pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(ast.Constant(str(text))) if field == name:
                        return text
    return ""


def _shown(default: object, is_time: bool) -> str:
    if default is msgspec.NODEFAULT:
        return "required"
    if default is None or default in ((), {}):
        return ""
    if is_time and isinstance(default, int | float):
        unit, size = next(((unit, size) for unit, size in _UNITS if default and default % size == 0), ("s", 1))
        return f"`{default / size:g}{unit}`"
    return "`" + msgspec.json.encode(default).decode().replace('"', "").replace(",", ", ") + "`"
