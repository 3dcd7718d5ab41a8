"""Everything that can be found wrong with a config, each fault as one message that names its key."""

import dataclasses
import math
from collections.abc import Mapping
from itertools import product
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from hpc_ner.cluster.options import check_cluster
from hpc_ner.config import BUILT_IN_METHODS, Config, Dataset, Protocol
from hpc_ner.errors import InputError, suggest

MAX_CELLS = 1_000_000

# DeepSpeed accepts a misspelt key in silence, and batch size, optimizer, clipping and precision have keys of ours.
DEEPSPEED_KEYS = (
    *("zero_optimization", "communication_data_type", "prescale_gradients"),
    *("gradient_predivide_factor", "steps_per_print", "wall_clock_breakdown", "memory_breakdown", "dump_state"),
    *("comms_logger", "tensorboard", "csv_monitor"),
)
ZERO_KEYS = (
    *("stage", "contiguous_gradients", "overlap_comm", "reduce_scatter", "reduce_bucket_size"),
    *("allgather_partitions", "allgather_bucket_size", "round_robin_gradients", "use_multi_rank_bucket_allreduce"),
)

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KIND_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false", NoneType: "null"}


def conform(value: Any, kind: Any, key: str = "", limits: Mapping[str, Any] | None = None) -> Any:
    """`value` in the shape that the schema's type `kind` has, or an error."""
    limits = limits or {}
    options = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    if value is None and NoneType in options:
        return None
    if kind is Any:
        return _typed_by_looks(value)
    main = options[0]
    if dataclasses.is_dataclass(main):
        return _conform_section(_mapping(value, key), main, key)
    if get_origin(main) is dict:
        entries = _mapping(value, key).items()
        return {
            _conform_scalar(name, (str,), key, {}): conform(entry, get_args(main)[1], f"{key}.{name}")
            for name, entry in entries
        }
    if get_origin(main) is list:
        is_whole = isinstance(value, str) and limits.get("keeps_commas")
        items = value if isinstance(value, list) else [value] if is_whole else _split_items(value)
        if limits.get("filled") and not items:
            raise InputError(f"{key} is empty. Give at least one value, or leave the key out for its default.")
        return [conform(item, get_args(main)[0], key, limits) for item in items]
    return _conform_scalar(value, options, key, limits)


def _typed_by_looks(value: Any) -> Any:
    """For DeepSpeed's settings and a custom method's, of which the schema knows no types."""
    if isinstance(value, dict):
        return {key: _typed_by_looks(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(_typed_by_looks, value))
    number = _number(str(value))
    return _TRUTHS.get(str(value).lower(), value) if number is None else number


def _split_items(value: Any) -> list[Any]:
    """People type `grid.languages=en,de` and `grid.shots=5` for lists."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [] if value is None else [value]


def _mapping(value: Any, key: str) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{key} is a section, not {value!r}. Set one of its keys, as in {key}.KEY=VALUE.")
    return value


def _conform_section(section: dict[Any, Any], kind: Any, key: str) -> dict[str, Any]:
    fields = {field.name: field for field in dataclasses.fields(kind) if "omegaconf_ignore" not in field.metadata}
    prefix = f"{key}." if key else ""
    for name in section:
        if name not in fields:
            homes = [home for home in _all_keys(Config) if home.endswith(f".{name}")]
            advice = f"Did you mean '{homes[0]}'? Move it there, or remove it." if homes else suggest(name, fields)
            raise InputError(f"Unknown key '{prefix}{name}'. {advice}")
    return {
        name: conform(value, fields[name].type, prefix + name, fields[name].metadata) for name, value in section.items()
    }


def _all_keys(kind: Any) -> list[str]:
    keys = []
    for field in dataclasses.fields(kind):
        nested = _all_keys(field.type) if dataclasses.is_dataclass(field.type) else []
        keys += [field.name, *(f"{field.name}.{key}" for key in nested)]
    return keys


def _conform_scalar(value: Any, options: tuple[Any, ...], key: str, limits: Mapping[str, Any]) -> Any:
    names = [name for option in options if get_origin(option) is Literal for name in get_args(option)]
    if value in names:
        return value
    if isinstance(value, str | int | float):
        text = str(value)
        if str in options:
            return text
        if bool in options and text.lower() in _TRUTHS:
            return _TRUTHS[text.lower()]
        number = _number(text)
        if number is not None and (float in options or (int in options and isinstance(number, int))):
            _check_range(number, key, limits)
            return float(number) if float in options else number
    kinds = [_KIND_NAMES[option] for option in options if option in _KIND_NAMES and option is not NoneType]
    advice = f"Give {' or '.join(kinds + [repr(name) for name in names])}." if kinds else suggest(value, names)
    raise InputError(f"{key} cannot be {value!r}. {advice}")


def _number(text: str) -> float | None:
    """An int wherever the value is whole."""
    try:
        number = float(text)
    except ValueError:
        return None
    if not math.isfinite(number):
        return None
    return int(text) if text.isdecimal() else int(number) if number.is_integer() else number


def _check_range(number: float, key: str, limits: Mapping[str, Any]) -> None:
    low, high = limits.get("low"), limits.get("high")
    if (low is not None and number < low) or (high is not None and number > high):
        allowed = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise InputError(f"{key} cannot be {number:g}. Give a value {allowed}.")


def check_config(config: Config) -> None:
    """Faults that involve more than one key."""
    if not config.datasets:
        raise InputError("datasets is empty. Add one, as in datasets.wikineural.preset=wikineural.")
    for key, example in (("models", "xlm-r,mbert"), ("languages", "en,de")):
        if not getattr(config.grid, key):
            raise InputError(f"grid.{key} is empty. Set it, as in grid.{key}=[{example}].")
    for key, values in vars(config.grid).items():
        if len(set(values)) < len(values):
            raise InputError(f"grid.{key} holds a value twice: {values}. List each once.")
    if (cells := len(config.datasets) * math.prod(map(len, vars(config.grid).values()))) > MAX_CELLS:
        raise InputError(f"grid has {cells:,} cells, and the limit is {MAX_CELLS:,}. Split it into several runs.")
    _check_methods(config)
    for name in config.grid.protocols:
        if name not in config.protocols:
            raise InputError(
                f"grid.protocols cannot hold '{name}'. {suggest(name, config.protocols)} Or define it under protocols."
            )
        _check_protocol(config, name, config.protocols[name])
    for name, dataset in config.datasets.items():
        _check_dataset(config, name, dataset)
    for language in config.grid.languages:
        if not any(language in config.languages_of(name) for name in config.datasets):
            raise InputError(f"grid.languages holds '{language}', which no dataset lists. Remove it, or add it to one.")
    check_cluster(config)


def _check_methods(config: Config) -> None:
    for name in config.methods.custom:
        if name in BUILT_IN_METHODS:
            raise InputError(f"methods.custom.{name} has the name of a built-in method. Use another name.")
    if not (config.methods.ridge.layers or config.methods.ridge.value_layers):
        raise InputError("methods.ridge.layers and value_layers are both empty. Give one of them a value.")
    known = [*BUILT_IN_METHODS, *config.methods.custom]
    for name in config.grid.methods:
        if name not in known:
            raise InputError(
                f"grid.methods cannot hold '{name}'. {suggest(name, known)} Or define it under methods.custom."
            )


def _check_protocol(config: Config, name: str, protocol: Protocol) -> None:
    key = f"protocols.{name}"
    for tested in protocol.datasets or ():
        if tested not in config.datasets:
            raise InputError(f"{key}.datasets cannot hold '{tested}'. {suggest(tested, config.datasets)}")
    if protocol.kind == "transfer":
        if protocol.source not in config.datasets:
            advice = suggest(protocol.source or "", config.datasets)
            raise InputError(f"{key}.source must name the dataset to train on. {advice}")
        if not any(
            config.languages_of(other) for other in protocol.datasets or config.datasets if other != protocol.source
        ):
            raise InputError(f"{key} has no other dataset to test on. Add one under datasets.")
    elif protocol.source is not None:
        raise InputError(f"{key}.source belongs to kind transfer. Set {key}.kind=transfer, or remove it.")
    if protocol.val_types and protocol.kind != "unseen":
        raise InputError(f"{key}.val_types belongs to kind unseen. Set {key}.kind=unseen, or remove it.")
    if both := sorted(set(protocol.test_types or ()) & set(protocol.val_types or ())):
        raise InputError(f"{key}.test_types and val_types both hold {', '.join(both)}. Keep each in one.")
    zero = _mapping(protocol.train.deepspeed.get("zero_optimization", {}), "train.deepspeed.zero_optimization")
    for section, settings, valid in (
        ("", protocol.train.deepspeed, DEEPSPEED_KEYS),
        ("zero_optimization.", zero, ZERO_KEYS),
    ):
        for setting in settings:
            if setting not in valid:
                raise InputError(f"train.deepspeed.{section}{setting} cannot be set. {suggest(setting, valid)}")
    if zero.get("stage", 0) not in (0, 1, 2):
        raise InputError(f"train.deepspeed.zero_optimization.stage cannot be {zero['stage']!r}. Use 0, 1 or 2.")


def _check_dataset(config: Config, name: str, dataset: Dataset) -> None:
    key = f"datasets.{name}"
    if dataset.preset is None:
        if dataset.root is not None or any(vars(dataset.splits).values()):
            raise InputError(f"{key}: root and splits belong to a preset. Set {key}.preset, or use {key}.files alone.")
        if dataset.files.test is None and dataset.episodes is None and config.languages_of(name):
            raise InputError(f"{key} names no data. Set {key}.files.test or {key}.preset.")
    if dataset.types == "coarse" and dataset.preset != "multiconer2":
        raise InputError(f"{key}.types is coarse, which only the preset multiconer2 has. Remove it.")
    languages = set(config.languages_of(name))
    is_source = any(config.protocols[protocol].source == name for protocol in config.grid.protocols)
    if languages and not is_source and not config.protocols_of(name):
        raise InputError(f"{key} would be left out, as no protocol of the grid has it in its datasets. Add it to one.")
    if dataset.languages and not languages and not is_source:
        raise InputError(
            f"{key}.languages is {dataset.languages}, but grid.languages is {config.grid.languages}, so it would be "
            "left out. Add one of its languages to the grid, or set its languages to [] to leave it out."
        )
    for tested in config.datasets:
        for protocol, language in product(config.protocols_of(tested), config.languages_of(tested)):
            if config.protocols[protocol].kind != "none" and (config.protocols[protocol].source or tested) == name:
                languages.update(config.training_languages(protocol, language))
    if dataset.languages and (lacking := sorted(languages - set(dataset.languages))):
        raise InputError(
            f"{key} would be trained on in '{lacking[0]}', but its languages are {dataset.languages}. "
            "Name the languages to train on in the protocol's train.languages."
        )
    if dataset.episodes is not None and dataset.files.test is not None:
        raise InputError(f"{key}.episodes and files.test both name the test data. Keep one.")
    patterns = {f"files.{role}": pattern for role, pattern in vars(dataset.files).items()}
    for setting, pattern in (patterns | {"episodes": dataset.episodes}).items():
        if pattern is not None and "{lang}" not in pattern and len(languages) > 1:
            raise InputError(
                f"{key}.{setting} is one file, but would stand for the languages {', '.join(sorted(languages))}. "
                f"Put {{lang}} in its path, or name one language in {key}.languages (to train on: train.languages)."
            )
