"""The report for people: the page, Markdown, LaTeX and figures. Every value is escaped on its way into a template."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from hpc_ner.report import breakdowns
from hpc_ner.report.contents import MARK, TABLE_NAMES, Contents
from hpc_ner.report.escaping import for_latex, for_markdown, printable
from hpc_ner.storage import writing

MAX_DRAWN_CHAPTERS = 4
MAX_PAGE_ROWS = 400
_ON_THE_PAGE_AS_TABLES = ("languages", "types")
_ESCAPES: dict[str, Callable[[str], str]] = {"html": printable, "md": for_markdown, "tex": for_latex}


@cache
def _environment(extension: str) -> Environment:
    # LaTeX is full of braces.
    marks = ("<%", "%>", "<<", ">>", "<#", "#>") if extension == "tex" else ("{%", "%}", "{{", "}}", "{#", "#}")
    environment = Environment(
        *marks,
        loader=PackageLoader("hpc_ner.report"),
        autoescape=extension == "html",
        finalize=lambda value: value if isinstance(value, Markup) else _ESCAPES[extension](str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        MAX_ROWS=MAX_PAGE_ROWS,
        MAX_TYPES=breakdowns.MAX_TYPES,
        MAX_DRAWN=MAX_DRAWN_CHAPTERS,
        printable=printable,
        MARK=Markup(MARK),
    )
    return environment


def _write(path: Path, template: str, **values: object) -> None:
    text = _environment(path.suffix[1:]).get_template(template).render(values)
    with writing(path) as aside:
        aside.write_text(text, encoding="utf-8")


def write_documents(contents: Contents, output: Path, images: Sequence[str]) -> None:
    """`images` are further formats for the figures. If drawing fails, the page is still written, without them."""
    names = [name for name in TABLE_NAMES if contents.tables(name)]
    for name in names:
        _write(output / f"table-{name}.tex", "table.tex", name=name, tables=contents.tables(name))
    _write(output / "methods.tex", "methods.tex", report=contents)
    _write(output / "report.tex", "report.tex", report=contents, names=names)
    try:
        _draw(contents, output, images)
    finally:
        for name in ("report.md", "report.html"):
            _write(output / name, name, report=contents, image=images[0] if images else None)


def _draw(contents: Contents, output: Path, images: Sequence[str]) -> None:
    from hpc_ner.report import figures

    with figures.styled():
        for chapter in contents.chapters[:MAX_DRAWN_CHAPTERS]:
            for name, draw in figures.FIGURES.items():
                if chapter.board.featured and (figure := draw(chapter.board)):
                    for extension in dict.fromkeys(["pdf", *images]):
                        with writing(output / "figures" / chapter.slug / f"{name}.{extension}") as aside:
                            aside.write_bytes(figures.encode(figure, extension))
                    svg = "" if name in _ON_THE_PAGE_AS_TABLES else figures.inline_svg(figure)
                    chapter.figures[name] = figure.get_suptitle(), Markup(svg)
