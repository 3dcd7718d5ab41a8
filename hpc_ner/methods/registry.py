"""A method's name in the config, to its code."""

from hpc_ner.config import ON_RIDGE, RIVALS, Methods
from hpc_ner.methods.base import Method, Taught
from hpc_ner.methods.custom import CustomMethod
from hpc_ner.methods.generative import GenerativeMethod
from hpc_ner.methods.paper import PaperMethod
from hpc_ner.methods.ridge import RidgeMethod, ridge_view
from hpc_ner.methods.rivals import build_rival
from hpc_ner.models.encoder import Encoder
from hpc_ner.models.seq2seq import Seq2SeqModel


def build_method(name: str, settings: Methods, encoder: Encoder, taught: Taught | None) -> Method:
    if name == "ridge":
        return RidgeMethod(settings.ridge, ridge_view(settings.ridge, encoder.network))
    if name.removesuffix(ON_RIDGE) in RIVALS:
        return build_rival(name, settings, ridge_view(settings.ridge, encoder.network), taught)
    if name in settings.custom:
        return CustomMethod(name, settings.custom[name])
    rows, has_new_types = (taught.rows, not taught.keeps_head) if taught else (None, False)
    if isinstance(encoder, Seq2SeqModel):
        return GenerativeMethod(encoder, settings.seq2seq, rows, slots=has_new_types)
    return PaperMethod(encoder.model, settings.paper, rows, from_prototypes=has_new_types)
