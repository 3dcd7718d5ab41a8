"""What planning must know of the methods, without torch."""

from hpc_ner.config import Config
from hpc_ner.run import Model

# Raise a number whenever a change alters that method's results: stored ones are then computed again.
METHOD_VERSIONS = {"paper": 1, "seq2seq": 1, "ridge": 1}


def method_identity(config: Config, method: str, model: Model) -> dict[str, object]:
    section = "seq2seq" if (method, model.family) == ("paper", "seq2seq") else method
    return {"name": section, "version": METHOD_VERSIONS[section], **vars(getattr(config.methods, section))}
