"""A method's name in the config, to its code."""

from hpc_ner.config import Methods
from hpc_ner.methods.base import Method
from hpc_ner.methods.generative import GenerativeMethod
from hpc_ner.methods.heads import TrainedRows
from hpc_ner.methods.paper import PaperMethod
from hpc_ner.methods.ridge import RidgeMethod
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.seq2seq import Seq2SeqModel
from hpc_ner.run import Training


def build_method(
    name: str, settings: Methods, encoder: Encoder, training: Training | None, rows: TrainedRows | None
) -> Method:
    if name == "ridge":
        return RidgeMethod(settings.ridge)
    has_new_types = training is not None and not training.keeps_head
    if isinstance(encoder, Seq2SeqModel):
        return GenerativeMethod(encoder, settings.seq2seq, rows, slots=has_new_types)
    return PaperMethod(encoder.model, settings.paper, rows, from_prototypes=has_new_types)
