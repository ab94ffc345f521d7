"""All that boxops uses of torch's private API: telling when a transform is looking on."""

from typing import Any

import torch

are_transforms_active = torch._C._are_functorch_transforms_active
without_transforms = torch._C._DisableFuncTorch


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
