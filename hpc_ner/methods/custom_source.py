"""A user's own method as text: found, read and checked on the login node, without running any of it."""

import ast
import importlib.util
import sys
import tokenize
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path

from hpc_ner.config import Custom
from hpc_ner.errors import InputError, first_line, suggest

MAX_SOURCE_BYTES = 1 << 20


def read_custom(key: str, custom: Custom, folder: Path, *, runs_here: bool) -> Custom:
    """`runs_here`: jobs will have this Python's packages."""
    path = _find(custom.source, folder)
    if path is None or path.suffix != ".py" or not path.is_file():
        raise InputError(
            f"{key}.source is '{custom.source}', which is neither a .py file nor a module, seen from {folder}. "
            "Name the file that defines predict."
        )
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{key}.source: {path} is over {MAX_SOURCE_BYTES:,} bytes. Move its data to another file.")
    try:
        with tokenize.open(path) as file:
            text = file.read()
        tree = ast.parse(text, path)
        compile(tree, path, "exec")
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{key}.source: {path} cannot be read as Python: {first_line(error)}. Fix it.") from error
    _check_imports(tree, path, runs_here=runs_here)
    _check_predict(tree, path, key, custom)
    return replace(custom, source=str(path.resolve()), text=text)


def _find(source: str, folder: Path) -> Path | None:
    if source.endswith(".py"):
        return folder / Path(source).expanduser()
    top, *inner = source.split(".")
    if not all(name.isidentifier() for name in (top, *inner)):
        return None
    # Given a dotted name, find_spec would import the packages on the way.
    spec = PathFinder.find_spec(top, [str(folder)]) or importlib.util.find_spec(top)
    if spec is None or not inner:
        return Path(spec.origin) if spec and spec.origin else None
    places = [Path(package).joinpath(*inner) for package in spec.submodule_search_locations or ()]
    files = (file for place in places for file in (place / "__init__.py", place.with_suffix(".py")))
    return next(filter(Path.is_file, files), None)


def _imported(node: ast.AST) -> list[str]:
    """Top-level names; a relative import gives '.'."""
    if isinstance(node, ast.ImportFrom):
        return ["." if node.level else str(node.module).partition(".")[0]]
    return [alias.name.partition(".")[0] for alias in node.names] if isinstance(node, ast.Import) else []


def _check_imports(tree: ast.Module, path: Path, *, runs_here: bool) -> None:
    packages = {folder.name for folder in path.parents if (folder / "__init__.py").is_file()}
    for name in sorted({name for node in ast.walk(tree) for name in _imported(node)} - sys.stdlib_module_names):
        is_beside = any((path.parent / file).is_file() for file in (f"{name}.py", f"{name}/__init__.py"))
        if name != "hpc_ner" and (name == "." or name in packages or is_beside):
            raise InputError(
                f"{path} imports '{name}' from its own project, where an edit would go unnoticed and old results "
                "would be kept. Put that code in the method's file."
            )
    for name in (name for node in tree.body for name in _imported(node)):
        if runs_here and name not in sys.modules and importlib.util.find_spec(name) is None:
            raise InputError(f"{path} imports '{name}', which is not installed. Install it, or fix the name.")


def _check_predict(tree: ast.Module, path: Path, key: str, custom: Custom) -> None:
    found = [node.args for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "predict"]
    if not found or not (positional := [*found[-1].posonlyargs, *found[-1].args]):
        raise InputError(f"{path} must define predict(problem, ...) at its top level; see docs/custom-methods.md.")
    arguments = found[-1]
    accepted = [argument.arg for argument in (*positional[1:], *arguments.kwonlyargs)]
    for name in custom.settings:
        if name not in accepted and arguments.kwarg is None:
            advice = suggest(name, accepted) if accepted else "Remove it."
            raise InputError(f"{key}.settings.{name} is no parameter of predict in {path}. {advice}")
    required = positional[1 : len(positional) - len(arguments.defaults)]
    required += [own for own, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    for argument in required:
        if argument.arg not in custom.settings:
            raise InputError(f"predict in {path} needs '{argument.arg}'. Set {key}.settings.{argument.arg}.")
