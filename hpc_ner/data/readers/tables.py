"""Files with a word a line: column files and CSV."""

from collections.abc import Iterable, Iterator
from itertools import chain, dropwhile, islice, tee

from hpc_ner.console import count
from hpc_ner.data.readers import conllu, files, names, sentence_rows
from hpc_ner.data.readers.base import MAX_SENTENCE_WORDS, LineError, RawSentence, Row, Source, option, shown
from hpc_ner.data.readers.cells import SEPARATORS, csv_rows, find_separator, pads_cells, split_cells
from hpc_ner.data.readers.headers import looks_like_comment
from hpc_ner.data.readers.layout import DOCUMENT_START, LANGUAGE, Layout, find_layout
from hpc_ner.data.readers.records import record_sentences
from hpc_ner.data.readers.schemes import is_tag

_SAMPLE_ROWS = 5_000
_STUDIO_FILLERS = ["-X-", "_"]
"""In Label Studio's CoNLL, all that follows these is the tag."""
_CURES = {" ": "needs tabs between the columns", "\t": "cannot be read"}


def table_sentences(lines: Iterator[tuple[int, str]], source: Source) -> Iterator[RawSentence]:
    opening = list(islice(lines, _SAMPLE_ROWS))
    separator, is_quoted = find_separator(opening, files.format_suffix(source.path) == ".csv")
    ahead, lines = tee(chain(opening, lines))
    sample = list(islice(split_cells(ahead, separator, is_quoted), _SAMPLE_ROWS))
    rows = split_cells(lines, separator, is_quoted)
    source.layout["format"] = f"columns parted by {SEPARATORS[separator]}"
    if header := conllu.find_header(opening, sample):
        layout, rows = conllu.as_table(header, sample, rows, source)
        return _sentences(rows, layout, source.labelled, "\t")
    if separator != " " and (columns := sentence_rows.find_columns(sample, source)):
        if columns.has_spans and is_quoted and not pads_cells(opening[columns.header[0] :], separator):
            rows = csv_rows(lines, separator, verbatim=True)
        return record_sentences(sentence_rows.row_records(rows, columns, source), source)
    if (found := find_layout(sample, source, separator == " ")) is None:
        if number := next((number for number, cells in islice(rows, len(sample), None) if cells), 0):
            raise LineError(number, f"no word comes in the first {_SAMPLE_ROWS:,} lines. Remove them.")
        return iter(())
    _describe(found, source)
    sentences = _sentences(dropwhile(lambda row: row[0] < found.start, rows), found, source.labelled, separator)
    if not found.has_languages:
        return sentences
    return ((numbers, [LANGUAGE.sub("", word) for word in words], tags) for numbers, words, tags in sentences)


def _describe(layout: Layout, source: Source) -> None:
    source.layout["words"] = names.described(layout.word, layout.header) + ", less the language" * layout.has_languages
    if layout.tag is not None:
        source.layout["tags"] = names.described(layout.tag, layout.header)
    restarts = "" if layout.index is None else f", or where {names.described(layout.index, layout.header)} starts again"
    ids = " and ".join(names.described(at, layout.header) for at in layout.sentence)
    source.layout["sentences"] = f"told apart by {ids}" if ids else f"end at a blank line{restarts}"


def _sentences(rows: Iterable[Row], layout: Layout, labelled: bool, separator: str) -> Iterator[RawSentence]:
    width, header, word_at = layout.width, layout.header, layout.word
    tag_at = layout.tag if labelled and layout.tag is not None else word_at
    index_at = None if layout.sentence else layout.index
    rows = _parted_by_id(rows, layout, separator) if layout.sentence else rows
    lines, words, tags = list[int](), list[str](), list[str]()
    for number, cells in chain(rows, [(0, [])]):
        if len(cells) != width or cells[0][:1] in ("#", "-") or cells == header:
            if not cells or cells == header or DOCUMENT_START in cells[: word_at + 1]:
                if words:
                    yield lines, words, tags
                    lines, words, tags = [], [], []
                continue
            if _is_comment(cells, layout, separator):
                if words and word_at == 0:
                    raise LineError(number, "a comment stands inside a sentence. Remove it, or add a blank line.")
                continue
            if width == 4 and separator == " " and cells[1:3] == _STUDIO_FILLERS and len(cells) > 4 and cells[3] != "O":
                cells[3:] = [" ".join(cells[3:])]
            _check_width(number, cells, layout, max(word_at, tag_at), separator)
        if index_at is not None and index_at < len(cells):
            if cells[index_at] == layout.first_index and words:
                yield lines, words, tags
                lines, words, tags = [], [], []
            elif not cells[index_at].isdecimal() and conllu.NO_WORD.fullmatch(cells[index_at]):
                continue
        if not (word := cells[word_at]) or "\n" in word:
            raise LineError(number, _bad_word(word))
        if len(words) == MAX_SENTENCE_WORDS:
            advice = f"End each with a blank line, or set {option('sentence_column')}."
            raise LineError(lines[0], f"a sentence has over {MAX_SENTENCE_WORDS:,} words. {advice}")
        lines.append(number)
        words.append(word)
        tags.append(cells[tag_at])


def _bad_word(word: str) -> str:
    if word:
        return 'a quote opens here and closes on a later line. Write the word " as """".'
    return "the word is empty. Correct or remove the line."


def _parted_by_id(rows: Iterable[Row], layout: Layout, separator: str) -> Iterator[Row]:
    """With blank rows where the sentence changes, and nowhere else."""
    current = dict.fromkeys(layout.sentence, "")
    for number, cells in rows:
        if not cells:
            continue
        if cells[0][:1] != "#" or not _is_comment(cells, layout, separator):
            given = {at: cells[at] for at in current if at < len(cells) and cells[at]}
            if (layout.is_id_said_once and layout.sentence[0] in given) or not given.items() <= current.items():
                current |= given
                yield number, []
        yield number, cells


def _is_comment(cells: list[str], layout: Layout, separator: str) -> bool:
    """`# _ _ O` is the word `#`, and `# id 7` a comment."""
    if cells[0][:1] != "#":
        return False
    telling = layout.width - 1 if layout.tag is None else layout.tag
    is_wide = len(cells) == layout.width or (separator != " " and len(cells) > max(telling, layout.word))
    looks_like_word = is_wide and (is_tag(cells[telling]) or cells[telling] in layout.known_tags)
    if layout.word > 0:
        return not looks_like_word
    is_alone = is_wide and " " not in cells[0] and (separator != " " or layout.width == 1)
    return not (looks_like_word or is_alone) and looks_like_comment(cells)


def _check_width(number: int, cells: list[str], layout: Layout, last_needed: int, separator: str) -> None:
    """Cells may come and go at the end of a row, unless a separator inside a word could be the cause."""
    if len(cells) == layout.width:
        return
    if len(cells) > last_needed:
        tag_at = len(cells) if layout.tag is None else layout.tag
        has_tag = tag_at < len(cells) and is_tag(cells[tag_at])
        is_parted = separator == " " and len(cells) > layout.width
        is_shifted = len(cells) > layout.width and is_tag(cells[-1]) and tag_at == layout.width - 1
        if is_parted and has_tag and tag_at <= last_needed and cells[tag_at].upper() != "O" and not is_shifted:
            found = f"the type in {shown(' '.join(cells))} may have a space in it"
            raise LineError(number, f"{found}. Put tabs between the columns, or remove what follows the tag.")
        is_within = separator != " " and len(cells) <= max(layout.width, len(layout.header))
        is_shifted = is_shifted or (is_parted and tag_at < layout.word)
        if is_within or (has_tag and not is_shifted) or (separator == "\t" and (has_tag or layout.tag is None)):
            return
    advice = "Correct or remove the line."
    if len(cells) > layout.width:
        advice = f"A word with {SEPARATORS[separator]} in it {_CURES.get(separator, 'needs quotes round it')}."
    found = f"{shown(separator.join(cells))} has {count(len(cells), 'column')}"
    raise LineError(number, f"{found}, where other lines have {layout.width}. {advice}")
