"""One forward pass over many sequences, each at its own position and without padding.

Transformers runs the model on the sequences' new tokens laid end to end. Only attention has to keep them
apart, so it is replaced by a function that reads and extends each sequence's own keys and values.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

TOKENS_AT_ONCE = 512
_FEW_ROWS = 128
_ATTENTION = "cfxkit-lanes"
_PLAIN_ATTENTION_MODELS = {"granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3"}


class Lane:
    """A sequence, of which the model has read the first `read` tokens."""

    def __init__(self, tokens: Sequence[int], memory: Tensor) -> None:
        self.tokens = list(tokens)
        self.read = 0
        self.memory = memory
        """[layers, keys and values, heads, positions, width]"""

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read

    def borrow(self, other: "Lane", count: int) -> None:
        """Take over the reading of `count` tokens that both sequences start with."""
        self.memory[..., :count, :] = other.memory[..., :count, :]
        self.read = count


def supports_lanes(config: Any) -> bool:
    """Whether attention is all that links positions, and no position's result depends on the longest one."""
    return (
        config.model_type in _PLAIN_ATTENTION_MODELS
        and not getattr(config, "sliding_window", None)
        and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")
    )


class LaneModel:
    """Takes over a causal language model."""

    def __init__(self, model: Any) -> None:
        AttentionInterface.register(_ATTENTION, _attend)
        model.set_attn_implementation(_ATTENTION)
        for module in model.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = _FewRowsLinear
        self._model = model
        config = model.config
        width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        self._shape = (config.num_hidden_layers, 2, config.num_key_value_heads, width)
        self.token_bytes = 4 * torch.Size(self._shape).numel()
        self.weight_bytes: int = model.get_memory_footprint()

    def lane(self, tokens: Sequence[int], room: int = 0) -> Lane:
        """With room for that many more tokens."""
        return Lane(
            tokens,
            torch.empty(*self._shape[:-1], len(tokens) + room, self._shape[-1], device=self._model.device),
        )

    @torch.inference_mode()
    def advance(self, lanes: Sequence[Lane], to_the_end: bool = False) -> Tensor:
        """Read on, for the logits after each lane's last new token; `to_the_end`, after every new token."""
        counts = [lane.unread if to_the_end else min(lane.unread, TOKENS_AT_ONCE) for lane in lanes]
        spans = [range(lane.read, lane.read + count) for lane, count in zip(lanes, counts, strict=True)]
        tokens = [lane.tokens[at] for lane, span in zip(lanes, spans, strict=True) for at in span]
        config = self._model.config
        device = self._model.device
        masks = [
            _causal_mask(span, config.num_attention_heads // config.num_key_value_heads, device)
            for span in spans
        ]
        logits: Tensor = self._model(
            input_ids=torch.tensor([tokens], device=device),
            position_ids=torch.tensor([[at for span in spans for at in span]], device=device),
            logits_to_keep=0 if to_the_end else torch.tensor(counts, device=device).cumsum(0) - 1,
            use_cache=False,
            lanes=list(zip(lanes, spans, masks, strict=True)),
        ).logits[0]
        for lane, span in zip(lanes, spans, strict=True):
            lane.read = span.stop
        return logits

    def read_alone(self, lane: Lane) -> Tensor:
        """[vocabulary] logits after the whole lane."""
        while lane.unread:
            logits = self.advance([lane])
        return logits[0]


def _causal_mask(span: range, group: int, device: torch.device) -> Tensor | None:
    if len(span) == 1:
        return None
    return torch.full((len(span), span.stop), -torch.inf, device=device).triu(span.start + 1).repeat(group, 1)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    scaling: float,
    lanes: Sequence[tuple[Lane, range, Tensor | None]],
    **unused: Any,
) -> tuple[Tensor, None]:
    """From [1, heads, tokens, width] to [1, tokens, heads, width]."""
    counts = [len(span) for _, span, _ in lanes]
    _, heads, _, width = query.shape
    fresh = torch.split(torch.cat([key, value]), counts, 2)
    results = []
    for (lane, span, mask), queries, new in zip(lanes, torch.split(query, counts, 2), fresh, strict=True):
        memory = lane.memory[module.layer_idx, :, :, : span.stop]
        memory[:, :, span.start :] = new
        # Heads that share keys go in as further queries, so that the keys are read once and never copied.
        mixed = torch.nn.functional.scaled_dot_product_attention(
            queries.reshape(1, key.shape[1], -1, width), memory[:1], memory[1:], mask, scale=scaling
        )
        results.append(mixed.reshape(1, heads, -1, width))
    return torch.cat(results, 2).transpose(1, 2), None


class _FewRowsLinear(torch.nn.Linear):
    """With the weights as the left operand, BLAS is faster on the few rows of a decoding step."""

    def forward(self, input: Tensor) -> Tensor:
        if input.shape[1] > _FEW_ROWS:
            return super().forward(input)
        output = (self.weight @ input[0].T).T[None].contiguous()
        return output if self.bias is None else output + self.bias
