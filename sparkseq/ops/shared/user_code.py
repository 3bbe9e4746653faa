"""A user's Python function: its name in a config, a digest of what it does, and its way to the executors."""

from __future__ import annotations

import functools
import hashlib
import importlib
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from sparkseq.errors import ConfigError, require

_CACHED: type = type(functools.cache(len))


def imported(name: str, option: str, form: str) -> Any:
    module, _, path = name.partition(":")
    if not module or not path:
        raise ConfigError(f"option {option!r} must look like {form}, but is {name!r}")
    try:
        return functools.reduce(getattr, path.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"cannot import {name}: {error}. Define it at the top of a module on PYTHONPATH."
        ) from None


def name_of(function: Callable[..., Any]) -> str:
    """`package.module:name`. Closures, lambdas and a notebook's cells share names, so theirs get a digest."""
    named = function if hasattr(function, "__qualname__") else type(function)
    module, path = getattr(named, "__module__", None) or "builtins", named.__qualname__
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, part, None)
    if found is function and module != "__main__":
        return f"{module}:{path}"
    return f"{module}:{path}#{(digest_of_code(function) or uuid.uuid4().hex)[:12]}"


def digest_of_code(function: Any) -> str | None:
    """Of its code and values, and of all that it names in the user's modules. None if there is no telling."""
    return _Reach(function).digest


def shipped(function: Any, args: Mapping[str, Any]) -> bytes:
    """Both pickled, with the code of the modules beside it: a worker may lack them, or hold old ones."""
    cloudpickle = require("pyspark.cloudpickle", extra="spark", purpose="Running a pipeline")
    reach = _Reach(function)
    near = {Path.cwd(), _root(reach.home)} - {None}
    names = reach.modules - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if _root(name) in near and not _is_installed(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps((function, args))
    except Exception as error:
        raise ConfigError(
            f"the function cannot be sent to the executors: {error}. Make it a class that loads its model, "
            "or opens its file or connection, in __init__."
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Reach(pickle.Pickler):
    """Lets pickle walk all that a function refers to, with the user's code in place of its mere names."""

    def __init__(self, function: Any) -> None:
        sha = hashlib.sha256()
        super().__init__(SimpleNamespace(write=sha.update), protocol=4)
        self.fast = True  # no memo, which would make the bytes depend on which equal objects are the same one
        inner = function.func if isinstance(function, functools.partial) else function
        self.home: str = getattr(inner, "__module__", None) or ""
        self._seen: dict[int, tuple[int, Any]] = {}
        self.modules: set[str] = set()
        try:
            self.dump(function)
            self.digest: str | None = sha.hexdigest()
        except Exception:  # an object's own __reduce__ may raise anything
            self.digest = None

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, set | frozenset):
            return ["set", sorted(value, key=repr)]
        if isinstance(value, CodeType):  # without lines and file names, so that a comment changes nothing
            counts = [value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames]
            return [
                value.co_code,
                value.co_consts,
                value.co_names,
                getattr(value, "co_exceptiontable", b""),
                counts,
            ]
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if not isinstance(value, FunctionType | type | _CACHED):
            return None
        if id(value) in self._seen:
            return self._seen[id(value)][0]
        self._seen[id(value)] = len(self._seen), value
        return [getattr(value, "__qualname__", None), *self._parts(value)]

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, type):
            if not self._follows(value.__module__):
                return [value.__module__]
            members = {
                k: v for k, v in vars(value).items() if not k.startswith(("__", "_abc_")) or callable(v)
            }
            return [value.__bases__, members]
        if not isinstance(value, FunctionType):  # a cache around a function
            return [value.__wrapped__]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if not self._follows(module := value.__globals__.get("__name__", "__main__")):
            return [
                module,
                getattr(value, "__wrapped__", None),
                cells if "<locals>" in value.__qualname__ else None,
            ]
        used = self._named(sorted(_names(value.__code__)), value.__globals__, cells)
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, list(used)]

    def _named(self, names: list[str], scope: Mapping[str, Any], cells: list[Any]) -> Iterator[Any]:
        """The globals of these names, and the attributes of these names of the user's modules among them."""
        found, opened = [*cells, *(scope[name] for name in names if name in scope)], set()
        for value in found:
            if isinstance(value, ModuleType) and value not in opened and self._follows(value.__name__):
                opened.add(value)
                found += [vars(value)[name] for name in names if name in vars(value)]
        return iter(found[len(cells) :])

    def _follows(self, module: str) -> bool:
        package = module.partition(".")[0]
        is_own = package != "sparkseq" and package not in sys.stdlib_module_names
        is_own &= package == self.home.partition(".")[0] or not _is_installed(module)
        if is_own and module in sys.modules:
            self.modules.add(module)
        return is_own


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _file(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).absolute() if file else None


def _root(module: str) -> Path | None:
    """The folder from which its top package was imported."""
    file = _file(module)
    return file and file.parents[module.count(".") + (file.stem == "__init__")]


def _is_installed(module: str) -> bool:
    file = _file(module) or Path()
    return file.suffix in (".so", ".pyd") or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
