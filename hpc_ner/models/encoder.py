"""Any Hugging Face encoder as a function from tokenized sentences to word vectors."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from hpc_ner.data.ragged import Ints, lengths_of, ranges
from hpc_ner.data.store import Spelt
from hpc_ner.errors import WorkError
from hpc_ner.models.batching import PACKABLE, PACKED_ATTENTION, Batch, packed_batches, padded_batches
from hpc_ner.models.dropout import replace_dropout
from hpc_ner.models.memory import fit
from hpc_ner.models.views import View, pool_words
from hpc_ner.models.windows import cut_windows
from hpc_ner.run import Model

_UNFILLED_CPU_BATCHES = 4
"""With no filler to pay for, a larger batch spares the adding up of gradients."""


class Encoder(nn.Module):
    LOADER = AutoModel
    KEEPS_FP32 = False
    BATCH_PIECES: ClassVar = {"cpu": 1024, "cuda": 16_384}

    def __init__(self, folder: Path, model: Model) -> None:
        super().__init__()
        self.model = model
        config = AutoConfig.from_pretrained(folder, local_files_only=True)
        self.packs = config.model_type in PACKABLE and not getattr(config, "is_decoder", False)
        self.network: Any
        self.network, loading = self.LOADER.from_pretrained(
            folder,
            local_files_only=True,
            dtype=torch.float32,
            attn_implementation=PACKED_ATTENTION if self.packs else None,
            output_loading_info=True,
            use_kernels=False,  # on a GPU they are fetched from the Hub
        )
        if missing := sorted(key for key in loading["missing_keys"] if not key.startswith("pooler.")):
            raise WorkError(f"{model.source} has no weights for {missing[0]} and {len(missing) - 1} more.")
        replace_dropout(self.network)
        self.width: int = self.network.config.hidden_size
        self.before_pass: Callable[[], None] = lambda: None
        self.fills_batches = True
        """Whether a CPU's batches all have one size, which gives a sentence the same bits in any company."""
        self._autocasts = False
        self.eval()

    def place(self, device: torch.device, dtype: torch.dtype, *, learning: bool) -> Self:
        """Weights that are being trained stay in fp32, and only the arithmetic is in `dtype`."""
        stored = torch.float32 if learning or self.KEEPS_FP32 else dtype
        # Meta-training draws the same batches after a resume, so it needs no filler.
        self.fills_batches, self._autocasts = not learning, stored != dtype
        return self.requires_grad_(learning).to(device, stored)

    def arithmetic(self) -> torch.autocast:
        """The context of every pass through the network."""
        self.before_pass()
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._autocasts)

    @property
    def word_embedding(self) -> nn.Embedding | None:
        """The table whose rows only input pieces read, if there is one."""
        table = self.network.get_input_embeddings()
        return table if isinstance(table, nn.Embedding) else None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def ignores_neighbours(self) -> bool:
        """Whether a sentence may be kept for later: if not, a resumed task would round it differently."""
        return self.packs

    @torch.no_grad()
    def is_causal(self) -> bool:
        """Whether a token's vector ignores the tokens after it. No config states this for every architecture."""
        if self.packs or self.model.family != "subword":
            return False
        view, token = View((1,), "first"), self.network.config.vocab_size // 2
        pairs = (Spelt(np.array([token, token + step]), np.ones(2, dtype=np.int64)) for step in (1, 2))
        one, other = (self([pair], [view])[view][0] for pair in pairs)
        return torch.allclose(one, other, atol=1e-5)

    def forward(self, sentences: Sequence[Spelt], views: Collection[View]) -> dict[View, Tensor]:
        """For each view, [words or pieces of all the sentences, width x layers] in fp32."""
        inputs, positions = cut_windows(sentences, self.model)
        states, rows = self._run(inputs, {depth for view in views for depth in view.depths})
        return pool_words(states, rows[positions], sentences, views)

    def _run(self, inputs: list[Ints], depths: set[float]) -> tuple[dict[float, Tensor], Ints]:
        """Each depth's states, and the row there of each position of the inputs."""
        states: dict[float, list[Tensor]] = {depth: [] for depth in depths}
        starts, offset = np.empty(len(inputs), dtype=np.int64), 0
        for batch in self._batches(inputs):
            with self.arithmetic():
                for depth, rows in self._states(depths, **batch.arguments).items():
                    states[depth].append(rows)
            starts[batch.members] = batch.starts + offset
            offset += batch.arguments["input_ids"].numel()
        return {depth: torch.cat(states.pop(depth)) for depth in depths}, ranges(starts, lengths_of(inputs))

    def _states(self, depths: set[float], **arguments: Any) -> dict[float, Tensor]:
        """A row for each position of one batch."""
        with self._layers_until(max(depths)):
            output = self._encode(**arguments, output_hidden_states=depths != {1})
        width = arguments["input_ids"].shape[1]
        return {depth: self._layer(output, depth)[:, :width].flatten(0, 1) for depth in depths}

    @contextmanager
    def _layers_until(self, depth: float) -> Iterator[None]:
        """The architectures that pack do nothing after their last layer, so those that nobody reads can be left out."""
        if not self.packs or depth == 1:
            yield
            return
        stack = self.network.transformer if hasattr(self.network, "transformer") else self.network.encoder
        layers = stack.layer
        stack.layer = layers[: max(1, round(depth * len(layers)))]
        try:
            yield
        finally:
            stack.layer = layers

    def _encode(self, **arguments: Any) -> Any:
        return self.network(**arguments)

    @property
    def _has_fixed_size(self) -> bool:
        return self.device.type == "cpu" and self.fills_batches

    @property
    def _batch_size(self) -> int:
        is_unfilled = self.device.type == "cpu" and not self.fills_batches
        return fit(self.BATCH_PIECES[self.device.type] * (_UNFILLED_CPU_BATCHES if is_unfilled else 1))

    @property
    def _longest_input(self) -> int:
        return self.model.window + len(self.model.prefix + self.model.suffix)

    def _batches(self, inputs: list[Ints]) -> Iterator[Batch]:
        pieces = max(self._batch_size, self._longest_input)
        if self.packs:
            return packed_batches(inputs, self.network.config, pieces, self.device, fixed_size=self._has_fixed_size)
        return padded_batches(inputs, self.network.config, pieces, self.device)

    def _layer(self, output: Any, depth: float) -> Tensor:
        layers = self.network.config.num_hidden_layers if self.packs else len(output.hidden_states or ()) - 1
        layer: Tensor = output.last_hidden_state if depth == 1 else output.hidden_states[round(depth * layers)]
        return layer
