"""All that boxops uses of torch's private API, mostly to tell when a transform looks on."""

from typing import Any

import torch
import torch.utils._pytree

are_transforms_active = torch._C._are_functorch_transforms_active
without_transforms = torch._C._DisableFuncTorch
tree_leaves = torch.utils._pytree.tree_leaves
register_namedtuple = torch.utils._pytree._register_namedtuple


def is_fake(tensor: Any) -> bool:
    return isinstance(tensor, torch._subclasses.FakeTensor)


def is_recording() -> bool:
    """Whether tracing, a transform, a dispatch mode or forward autograd must see each operation."""
    return (
        torch._C._is_tracing()
        or are_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch.autograd.forward_ad._current_level >= 0
    )


def example_size(size: Any) -> int:
    """A value that a size may have, without tying a compiled graph to it."""
    return (size.node.hint or 2) if isinstance(size, torch.SymInt) else size
