"""From files and `key=value` arguments to one checked `Config`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from hpc_ner.cluster.options import check_cluster
from hpc_ner.config import MODEL_ALIASES, Config
from hpc_ner.config_checks import check_config, conform
from hpc_ner.errors import InputError, first_line, suggest
from hpc_ner.methods.custom_source import read_custom
from hpc_ner.storage import writing

BUILT_IN = (Path(__file__).parent / "configs").resolve()
BUILT_IN_PROTOCOLS = ("none", "seen", "unseen", "transfer")


@dataclass(frozen=True)
class _Layer:
    values: dict[str, Any]
    folder: Path
    """What its paths are relative to."""


def load_config(arguments: Sequence[str], *, may_lack_grid: bool = False) -> Config:
    """Merge config files or built-in names, in order, and then the `key=value` arguments."""
    # Path.is_file raises for a long list, which is no file name.
    overrides = [own for own in arguments if "=" in own and not os.path.isfile(own)]  # noqa: PTH113
    paths = [_find(argument) for argument in arguments if argument not in overrides] or [_find("demo")]
    layers = [_Layer(_read(path), path.parent) for path in paths]
    layers += [_Layer(_parse(override), Path.cwd()) for override in overrides]
    try:
        merged = OmegaConf.merge(*(layer.values for layer in layers))
        values = conform(OmegaConf.to_container(merged, resolve=True, throw_on_missing=True), Config)
        protocols = {name: {"kind": name} for name in BUILT_IN_PROTOCOLS} | values.get("protocols", {})
        for name, protocol in protocols.items():
            protocol["train"] = OmegaConf.merge(values.get("train", {}), protocol.get("train", {}))
            if name in BUILT_IN_PROTOCOLS and protocol.setdefault("kind", name) != name:
                raise InputError(f"protocols.{name}.kind must be {name}, or tables would mislead. Use another name.")
        setup = values.get("cluster", {}).pop("setup", [])  # its ${NAME} is the shell's by now
        config = cast(Config, OmegaConf.to_object(OmegaConf.merge(Config, values | {"protocols": protocols})))
        config.cluster.setup = setup
    except OmegaConfBaseException as error:
        is_shell = str(error.full_key).startswith("cluster.setup")
        advice = (
            "Write a shell variable as $NAME or \\${NAME}." if is_shell else "Give it a value that can be resolved."
        )
        raise InputError(f"{error.full_key}: {first_line(error)}. {advice}") from error
    except TypeError:  # a list met a section, and OmegaConf does not say where
        for layer in layers:
            conform(layer.values, Config)
        raise
    if config.cluster.backend == "slurm":  # left to sbatch, it would beat merge_partition too
        config.cluster.partition = config.cluster.partition or os.environ.get("SBATCH_PARTITION")
    _anchor_paths(config, layers, default_output=f"results/{paths[0].stem}")
    (check_cluster if may_lack_grid and not config.datasets else check_config)(config)
    _read_custom_methods(config, layers)
    return config


def save_config(config: Config, path: Path) -> None:
    """As a file that `load_config` reads back."""
    values = asdict(config)
    values["cluster"]["setup"] = [line.replace("${", "\\${") for line in config.cluster.setup]
    for custom in values["methods"]["custom"].values():
        del custom["text"]
    with writing(path) as aside:
        aside.write_text(yaml.safe_dump(values, allow_unicode=True, sort_keys=False), encoding="utf-8")


def _find(name: str) -> Path:
    built_in = {str(path.relative_to(BUILT_IN).with_suffix("")): path for path in sorted(BUILT_IN.rglob("*.yaml"))}
    if Path(name).is_file():
        return Path(name).absolute()
    if path := built_in.get(name.removesuffix(".yaml").removeprefix("configs/")):
        return path
    raise InputError(f"'{name}' is neither a file nor a built-in config. {suggest(name, built_in)}")


def _quoted(text: str) -> str:
    """The schema decides each type. YAML would read Norwegian as false, account 0123 as 83, and 4:00:00 as 14400."""
    events = list(yaml.parse(text))
    for event in events:
        if isinstance(event, yaml.ScalarEvent) and event.value not in ("", "~", "null", "Null", "NULL", "<<"):
            event.style, event.implicit = '"', (False, True)
    return str(yaml.emit(events))


def _read(path: Path) -> dict[str, Any]:
    try:
        loaded = OmegaConf.create(_quoted(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not in UTF-8 ({error}). Save it so.") from error
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        advice = " Indent with spaces, not tabs." if "'\\t'" in cause else ""
        raise InputError(f"{path} is not valid YAML: {cause}{advice}") from error
    if not isinstance(loaded, DictConfig):
        raise InputError(f"{path} must hold keys and values, not a list.")
    return cast(dict[str, Any], OmegaConf.to_container(loaded))


def _parse(override: str) -> dict[str, Any]:
    key, _, value = override.partition("=")
    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.from_dotlist([f"{key}={_quoted(value)}"])))
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise InputError(f"Cannot read '{override}': {first_line(error)}. Write key=value or key=[a,b].") from error


def _anchor_paths(config: Config, layers: list[_Layer], default_output: str) -> None:
    """Make every path absolute, from the folder of the layer that set it."""

    def anchored(path: str, *key: str) -> str:
        return str((_folder_of(layers, *key) / os.path.expanduser(path)).resolve())  # noqa: PTH111 (Path's raises for ~nobody)

    def model_source(source: str, *key: str) -> str:
        if source in MODEL_ALIASES:
            return MODEL_ALIASES[source]
        folder = anchored(source, *key)
        return folder if Path(folder).is_dir() or source.startswith((".", "~")) else source

    config.output = anchored(config.output or default_output, "output")
    for name, dataset in config.datasets.items():
        for key in ("root", "episodes"):
            if (path := getattr(dataset, key)) is not None:
                setattr(dataset, key, anchored(path, "datasets", name, key))
        for role, pattern in vars(dataset.files).items():
            if pattern is not None:
                setattr(dataset.files, role, anchored(pattern, "datasets", name, "files", role))
    thesauri = config.augment.thesaurus
    thesauri.update({language: anchored(path, "augment", "thesaurus", language) for language, path in thesauri.items()})
    named = {name: model_source(source, "models", name) for name, source in config.models.items()}
    config.models = {name: named.get(name) or model_source(name, "grid", "models") for name in config.grid.models}


def _read_custom_methods(config: Config, layers: list[_Layer]) -> None:
    cluster = config.cluster
    runs_here = not (cluster.python or cluster.container or cluster.setup)
    for name, custom in config.methods.custom.items():
        if name in config.grid.methods:
            folder = _folder_of(layers, "methods", "custom", name, "source")
            config.methods.custom[name] = read_custom(f"methods.custom.{name}", custom, folder, runs_here=runs_here)


def _folder_of(layers: list[_Layer], *key: str) -> Path:
    return next((layer.folder for layer in reversed(layers) if _sets(layer.values, key)), Path.cwd())


def _sets(values: Any, key: Sequence[str]) -> bool:
    return not key or (isinstance(values, dict) and key[0] in values and _sets(values[key[0]], key[1:]))
