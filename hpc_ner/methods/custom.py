"""A user's own method, run from the text that the plan carries."""

import linecache
import sys
from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import torch

from hpc_ner.config import Custom
from hpc_ner.data.ragged import Ints, starts_of
from hpc_ner.errors import WorkError, first_line
from hpc_ner.methods.base import Prediction, Problem
from hpc_ner.models.views import View
from hpc_ner.storage import digest


class CustomMethod:
    def __init__(self, name: str, custom: Custom) -> None:
        self._name, self._custom = name, custom
        self.view = View(tuple(custom.layers), custom.pooling)

    @cached_property
    def _module(self) -> ModuleType:
        source, text = self._custom.source, self._custom.text
        module = ModuleType(f"hpc_ner_custom_{digest(text)}")
        module.__file__ = source
        sys.modules[module.__name__] = module  # dataclasses look for it there
        linecache.cache[source] = (len(text), None, text.splitlines(keepends=True), source)  # for tracebacks
        exec(compile(text, source, "exec"), vars(module))
        return module

    def predict(self, problems: Sequence[Problem]) -> Prediction:
        tags = np.concatenate([self._checked(self._call(problem), problem) for problem in problems])
        return Prediction(torch.as_tensor(tags, device=problems[0].support_tags.device))

    def _call(self, problem: Problem) -> Any:
        try:
            # Copies, since other shots and episodes read the same objects.
            return self._module.predict(deepcopy(problem), **deepcopy(self._custom.settings))
        except Exception as error:
            raise WorkError(f"The method '{self._name}' raised {type(error).__name__}: {first_line(error)}") from error

    def _checked(self, returned: Any, problem: Problem) -> Ints:
        lengths, highest = problem.query.sentence_lengths, 2 * len(problem.types)
        wanted = f"The method '{self._name}' must return {lengths.sum()} whole numbers, a tag for each query word"
        try:
            tags = np.asarray(returned.cpu() if isinstance(returned, torch.Tensor) else returned)
        except (ValueError, TypeError, RuntimeError) as error:
            raise WorkError(f"{wanted}, in one flat tensor, array or list.") from error
        if tags.shape != (lengths.sum(),) or tags.dtype.kind not in "iu":
            raise WorkError(f"{wanted}, but gave a {type(returned).__name__} of {tags.dtype} with shape {tags.shape}.")
        if len(beyond := tags[(tags < 0) | (tags > highest)]):
            raise WorkError(f"{wanted}, from 0 to {highest}, but gave {beyond[0]}.")
        tags = tags.astype(np.int64)
        previous = np.roll(tags, 1)
        previous[starts_of(lengths)] = 0
        if len(orphans := np.flatnonzero((tags > 0) & (tags % 2 == 0) & ((previous + 1) // 2 != tags // 2))):
            raise WorkError(
                f"The method '{self._name}' gave query word {orphans[0]} an I- tag that continues no entity. "
                "Return strict BIO, as io_to_bio and decode_bio in hpc_ner.methods.viterbi do."
            )
        return tags
