"""Generated corpora in the layouts of the Hub, and a loopback server that answers like it."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow
import pyarrow.parquet

from hpc_ner.data.presets import COARSE_TYPES
from hpc_ner.data.tags import bio_names
from tests.builders import make_sentences

FOLDERS = {"en": "EN-English", "fr": "FR-French", "de": "DE-German", "it": "IT-Italian", "es": "ES-Spanish"}
REPOSITORIES = {
    "wikineural": "Babelscape/wikineural",
    "multinerd": "Babelscape/multinerd",
    "multiconer2": "MultiCoNER/multiconer_v2",
}
WIKINEURAL = ("PER", "ORG", "LOC", "MISC")
MULTINERD = (
    "PER",
    "ORG",
    "LOC",
    "ANIM",
    "BIO",
    "CEL",
    "DIS",
    "EVE",
    "FOOD",
    "INST",
    "MEDIA",
    "MYTH",
    "PLANT",
    "TIME",
    "VEHI",
)


def write_corpora(root):
    """Returns the folder of each preset."""
    wikineural, multinerd, multiconer = (root / name for name in REPOSITORIES.values())
    for language, folder in FOLDERS.items():
        for split in ("train", "val", "test"):

            def records(types, seed=language + split, language=language):
                return [
                    {"tokens": words, "ner_tags": list(map(bio_names(types).index, tags)), "lang": language}
                    for words, tags in make_sentences(150, seed, types)
                ]

            paths = [
                wikineural / "data" / f"{split}_{language}-00000-of-00001.parquet",
                multinerd / split / f"{split}_{language}.jsonl",
                multiconer / folder / f"{language}_{split.replace('val', 'dev')}.conll",
            ]
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records(WIKINEURAL)), paths[0])
            paths[1].write_text("".join(json.dumps(record) + "\n" for record in records(MULTINERD)))
            blocks = (
                f"# id {at}\tdomain={language}\n" + "".join(f"{w.lower()} _ _ {t}\n" for w, t in zip(*own, strict=True))
                for at, own in enumerate(make_sentences(300, language + split, tuple(COARSE_TYPES)))
            )
            paths[2].write_text("\n" + "\n\n".join(blocks))
    return {preset: root / name for preset, name in REPOSITORIES.items()}


@contextmanager
def serve_hub(root):
    """Yields its address, and the list of paths that it has been asked for."""
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            path = root / self.path.removeprefix("/datasets/").replace("/resolve/main", "").replace(
                f"/resolve/{'a' * 40}", ""
            )
            content = path.read_bytes() if path.is_file() and root in path.resolve().parents else b""
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()
