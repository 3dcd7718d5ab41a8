"""All that a method's results depend on. Planning and reports need it, and neither has torch."""

from hpc_ner.config import ON_RIDGE, RIVALS, Config
from hpc_ner.run import Model

# Raise a number whenever a change alters that method's results: stored ones are then computed again.
METHOD_VERSIONS = {"paper": 1, "seq2seq": 1, "ridge": 3, "proto": 1, "nnshot": 1, "structshot": 1, "custom": 1}


def method_identity(config: Config, method: str, model: Model) -> dict[str, object]:
    if custom := config.methods.custom.get(method):
        return {"version": METHOD_VERSIONS["custom"], **vars(custom), "source": None}
    if (rule := method.removesuffix(ON_RIDGE)) in RIVALS:
        ridge = config.methods.ridge
        read = {"layers": ridge.layers, "value_layers": ridge.value_layers} if rule != method else {}
        own = vars(getattr(config.methods, rule)) | {"tau" if read else "tau_on_ridge": None}
        return {"name": method, "version": METHOD_VERSIONS[rule], **own, **read}
    section = "seq2seq" if (method, model.family) == ("paper", "seq2seq") else method
    return {"name": section, "version": METHOD_VERSIONS[section], **vars(getattr(config.methods, section))}
