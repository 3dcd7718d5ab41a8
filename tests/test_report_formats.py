"""The report in a real browser, a real TeX and a Markdown parser, with names that try to be markup."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from hpc_ner.data.tags import Sentence
from hpc_ner.report.escaping import for_latex, for_markdown
from hpc_ner.report.merge import merge
from hpc_ner.report.table import Entry, Line, Table
from tests.builders import Study, make_sentences, read_csv, write_conll
from tests.conftest import unavailable
from tests.synthetic import fill, plan_only

MODELS = ["=1+1|*a*_b_[c](d)", r"<img src=x>\input{x}$&#%~^", "Łódź--ąß東京"]
TYPES = ("PER", "<b>$x^2$&amp;", "@Größe_%")
WORD = "<script>document.title='confidential'</script>"


def tool(name):
    return shutil.which(name) or unavailable(f"{name} is not installed (docs/development.md)")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    study = Study(folder, folder)
    for language in ("en", "de"):
        for split in ("train", "val", "test"):
            sentences = make_sentences(60, language + split, TYPES)
            write_conll(folder / language / f"{split}.conll", [Sentence((*w, WORD), (*t, "O")) for w, t in sentences])
    values = {
        "models": {name: f"org/m{at}" for at, name in enumerate(MODELS)},
        "grid": {"models": [*MODELS, str(folder / "en")], "languages": ["en", "de"], "protocols": ["[x]_%"]},
        "protocols": {"[x]_%": {"kind": "seen"}},
    }
    (site := folder / "names.yaml").write_text(json.dumps(values))
    run, plan = plan_only(study, str(site))
    fill(
        run,
        plan,
        lambda own: 0.9 if own.method == "ridge" else 0.4,
        lambda own: 2 if own.method + own.language == "paperde" else None,
    )
    merge([run], images=["svg"])
    return run


def test_the_page_works_offline_and_shows_names_as_text(run):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"), args=["--disable-quic"])
        page, asked, complaints = browser.new_page(offline=True), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address := (run.report / "report.html").as_uri())
        assert (asked, complaints, page.locator("script, img").count()) == ([address], [], 0)
        assert page.locator(".answer h2").bounding_box()["y"] < page.viewport_size["height"]
        text = page.inner_text("main")
        for shown in (*MODELS, *TYPES, WORD, "Incomplete: 8 cells", "hpc-ner grid resolved.yaml output=.", "(2/4)"):
            assert shown in text
        assert page.locator("figure svg").count() == 4 and page.locator("mark").count() > 10
        assert MODELS[0] in page.locator("figure").first.text_content()

        accuracy = page.locator("table[aria-label^=Accuracy]")
        assert accuracy.is_hidden()
        page.click("summary:has-text('Accuracy')")
        assert "all O" in accuracy.inner_text()
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.click("nav >> text=Provenance")
        assert page.locator("#provenance h2").bounding_box()["y"] < 400


def compile_latex(folder, name):
    command = [tool("pdflatex"), "-interaction=nonstopmode", "-halt-on-error", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return done.stdout


def test_the_latex_compiles_and_fits_the_page(run, tmp_path):
    for path in run.report.glob("*.tex"):
        shutil.copy(path, tmp_path)
    assert not re.search("Overfull|too large|multiply defined", compile_latex(tmp_path, "report"))
    letters = " ".join(for_latex(chr(code)) for code in [*range(0x250), 0x416, 0x1EC7, 0x2028, 0x6771, 0x1F600])
    opening = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table-f1}"
    (tmp_path / "bare.tex").write_text(f"{opening} {letters} \\end{{document}}")
    compile_latex(tmp_path, "bare")
    assert "protocol {[}x]\\_\\%" in (tmp_path / "table-f1.tex").read_text()


def test_markdown_and_spreadsheets_keep_names_as_text(run):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    page = parser.render((run.report / "report.md").read_text())
    for name in (*MODELS, *TYPES):
        assert f"<td>{html.escape(name, quote=False)}</td>" in page
    assert all((run.report / source).exists() for source in re.findall('<img src="(.+?)"', page))
    for name in ("- a", "1. a", "# a", "> a", "`a`", "~~a~~", "__a__", "&lt;", "a\\", "![a](b)", "<https://a.example>"):
        assert parser.render(for_markdown(name)) == f"<p>{html.escape(name)}</p>\n"
    for path in run.report.glob("*.csv"):
        assert not any(value.startswith(("=", "@")) for row in read_csv(path) for value in (*row, *row.values()))


def test_every_figure_is_a_pdf_with_real_fonts(run):
    pdfs = sorted(run.report.glob("figures/x/*.pdf"))
    assert [path.stem for path in pdfs] == ["cost", "errors", "languages", "learning", "shots", "types"]
    for path in pdfs:
        assert b"/FontFile2" in path.read_bytes() and b"/Type3" not in path.read_bytes()
        assert "protocol [x]_%" in "".join(ElementTree.parse(path.with_suffix(".svg")).getroot().itertext())


def test_a_published_report_has_no_sentence_and_no_path(run, tmp_path):
    merge([run], tmp_path, publish=True)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"report.html", "summary.csv"} < {path.name for path in files} and not (tmp_path / "episodes.csv").exists()
    for secret in (b"confidential", bytes(run.root.parent)):
        assert secret in (run.report / "report.html").read_bytes()
        assert not any(secret in path.read_bytes() for path in files)


def test_a_long_table_is_cut_with_a_note_or_divided_without_loss():
    lines = [Line([str(row)], [Entry(f"{row} {column}") for column in range(9)]) for row in range(50)]
    table = Table(title="", keys=["row"], columns=list("abcdefghi"), lines=lines)
    assert "first 10 of 50" in table.first(10).caption
    divided = [entry.text for part in table.parts(45, 8) for line in part.lines for entry in line.entries]
    assert sorted(divided) == sorted(entry.text for line in lines for entry in line.entries)
