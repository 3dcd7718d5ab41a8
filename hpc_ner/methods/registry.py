"""A method's name in the config, to its code."""

from hpc_ner.config import Methods
from hpc_ner.methods.base import Method
from hpc_ner.methods.paper import PaperMethod, TrainedHead
from hpc_ner.methods.ridge import RidgeMethod


def build_methods(settings: Methods, head: TrainedHead | None) -> dict[str, Method]:
    return {"paper": PaperMethod(settings.paper, head), "ridge": RidgeMethod(settings.ridge)}
