"""What planning must know of the methods, without torch."""

from hpc_ner.config import ON_RIDGE, RIVALS, Config, Methods
from hpc_ner.run import Model

# Raise a number whenever a change alters that method's results: stored ones are then computed again.
METHOD_VERSIONS = {"paper": 1, "seq2seq": 1, "ridge": 1, "proto": 1, "nnshot": 1, "structshot": 1, "custom": 1}


def method_identity(config: Config, method: str, model: Model) -> dict[str, object]:
    if custom := config.methods.custom.get(method):
        return {"version": METHOD_VERSIONS["custom"], **vars(custom), "source": None}
    if (rule := method.removesuffix(ON_RIDGE)) in RIVALS:
        return {"name": method, "version": METHOD_VERSIONS[rule], "settings": rival_settings(method, config.methods)}
    section = "seq2seq" if (method, model.family) == ("paper", "seq2seq") else method
    return {"name": section, "version": METHOD_VERSIONS[section], **vars(getattr(config.methods, section))}


def rival_settings(name: str, settings: Methods) -> tuple[tuple[float, ...], float | None]:
    """The layers that a rival reads, and its τ if it has one."""
    rule, structshot = name.removesuffix(ON_RIDGE), settings.structshot
    if rule == name:
        layers, tau = getattr(settings, rule).layers, structshot.tau
    else:
        layers, tau = settings.ridge.layers, structshot.tau_on_ridge
    return tuple(layers), tau if rule == "structshot" else None
