"""Focal loss (Lin et al., 2017), with class weights from the support set."""

import torch
from torch import Tensor


def class_weights(support_tags: Tensor, classes: int) -> Tensor:
    """Inverse to each class's count, and 1 on average over the support's words."""
    counts = torch.zeros(classes, device=support_tags.device)
    inverse = 1 / counts.index_add(0, support_tags, torch.ones_like(support_tags, dtype=counts.dtype)).clamp(min=1)
    weights: Tensor = inverse / inverse[support_tags].mean()
    return weights


def focal_loss(logits: Tensor, tags: Tensor, weights: Tensor, gamma: float) -> Tensor:
    """The sum over words of -weight (1 - p)^gamma log p. `logits` has one more dimension than the others."""
    log_p = logits.log_softmax(dim=-1).gather(-1, tags[..., None])[..., 0]
    # At p = 1 the power has no finite slope for gamma under 1.
    doubt = (1 - log_p.exp()).clamp(min=1e-12)
    loss: Tensor = -(weights * doubt**gamma * log_p).sum()
    return loss
