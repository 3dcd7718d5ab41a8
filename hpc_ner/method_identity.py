"""All that a method's results depend on. Planning and reports need it, and neither has torch."""

from hpc_ner.config import ON_RIDGE, RIVALS, Config
from hpc_ner.identity import METHOD_VERSIONS, hashed_settings
from hpc_ner.run import Model


def method_identity(config: Config, method: str, model: Model) -> dict[str, object]:
    if custom := config.methods.custom.get(method):
        return {"version": METHOD_VERSIONS["custom"], **hashed_settings(custom), "source": None}
    # ModernBERT's results without this key read plain hidden states.
    reads_values = model.model_type == "modernbert" and config.methods.ridge.value_layers
    projections = {"value_projections": "Wqkv"} if reads_values and method.endswith("ridge") else {}
    if (rule := method.removesuffix(ON_RIDGE)) in RIVALS:
        ridge = config.methods.ridge
        read = {"layers": ridge.layers, "value_layers": ridge.value_layers} if rule != method else {}
        settings = hashed_settings(getattr(config.methods, rule)) | {"tau" if read else "tau_on_ridge": None}
        return {"name": method, "version": METHOD_VERSIONS[rule], **settings, **read, **projections}
    section = "seq2seq" if (method, model.family) == ("paper", "seq2seq") else method
    settings = hashed_settings(getattr(config.methods, section))
    return {"name": section, "version": METHOD_VERSIONS[section], **settings, **projections}
