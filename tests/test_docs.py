import dataclasses
import re
from pathlib import Path
from typing import get_args, get_origin

from hpc_ner.config import Config

ROOT = Path(__file__).parent.parent


def defaults(kind, prefix=""):
    for field in dataclasses.fields(kind):
        key, entry = prefix + field.name, get_args(field.type)[1] if get_origin(field.type) is dict else None
        if dataclasses.is_dataclass(entry):
            yield from defaults(entry, f"{key}.NAME.")
        elif dataclasses.is_dataclass(field.type) and key != "protocols.NAME.train":
            yield from defaults(field.type, f"{key}.")
        else:
            yield key, getattr(kind(), field.name)


def test_the_config_reference_has_every_key_and_its_default():
    rows = [
        line.split("|")[1:3] for line in (ROOT / "docs" / "config.md").read_text().splitlines() if line[:3] == "| `"
    ]
    documented = {key: default for keys, default in rows for key in re.findall("`(.+?)`", keys)}
    for key, default in defaults(Config):
        assert key in documented
        if default not in (None, "", [], {}) and not dataclasses.is_dataclass(default):
            assert documented[key].strip(" `") == str(default).replace("'", ""), key


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "results" / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
