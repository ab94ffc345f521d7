"""The box losses of CPU tensors under autograd: one kernel in place of some sixty operations."""

from typing import Any

import numpy as np
import torch

from boxops._backends.array_api import ArrayApiBackend
from boxops._formulas.binding import Formula
from boxops._formulas.overlap import CIOU, DIOU, GIOU

from .route import NUMPY_ROUTE

_LOSSES = GIOU.loss, DIOU.loss, CIOU.loss


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Any, second: Any, formula: Any, constants: Any, plain: Any) -> Any:
        boxes, targets = (
            np.require(x.numpy(force=True), None, ["C", "A"]) for x in (first, second)
        )
        results = NUMPY_ROUTE.backend.map_with_gradients(formula, boxes, targets, constants)
        losses, *gradients = map(torch.from_numpy, results)
        ctx.save_for_backward(first, second, *gradients)
        ctx.plain = plain
        return losses

    @staticmethod
    def backward(ctx: Any, weights: Any) -> Any:
        first, second, *gradients = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative may follow, which needs the operations
            gradients = torch.func.vjp(ctx.plain, first, second)[1](weights)
        else:
            weights, needed = weights.unsqueeze(-1), ctx.needs_input_grad
            gradients = [weights * gradients[at] if needed[at] else None for at in range(2)]
        return *gradients, None, None, None


def _is_plain(tensor: Any) -> bool:
    """A subclass may need to see each operation."""
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided


class LossBackend(ArrayApiBackend):
    """For eager CPU tensors. Everything but the losses is left to torch."""

    def map_boxes(
        self, formula: Formula, inputs: tuple[Any, ...], constants: tuple[float, ...], shape: Any
    ) -> Any:
        by_torch = super().map_boxes
        if not (
            formula in _LOSSES
            and all(map(_is_plain, inputs))
            and inputs[0].dtype == inputs[1].dtype in (torch.float32, torch.float64)
            and hasattr(NUMPY_ROUTE.backend, "map_with_gradients")  # not without Numba
        ):
            return by_torch(formula, inputs, constants, shape)
        if inputs[0].shape != inputs[1].shape:
            inputs = torch.broadcast_tensors(*inputs)
        return _Loss.apply(
            *inputs, formula, constants, lambda *pair: by_torch(formula, pair, constants, shape)
        )
