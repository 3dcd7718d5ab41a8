"""A model's family, to its code."""

from pathlib import Path

from hpc_ner.models.canine import Canine
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.seq2seq import Seq2SeqModel
from hpc_ner.run import Model

_FAMILIES: dict[str, type[Encoder]] = {"subword": Encoder, "character": Canine, "seq2seq": Seq2SeqModel}


def load_encoder(folder: Path, model: Model) -> Encoder:
    return _FAMILIES[model.family](folder, model)
