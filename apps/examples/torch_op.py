"""Makes the op of torch_op.cpp a torch.autograd.Function, and lets PyTorch check it."""

from typing import Any

import gradus_op
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack


class GradusOp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        return from_dlpack(gradus_op.forward(to_dlpack(x.detach()), to_dlpack(weight.detach())))

    @staticmethod
    def backward(ctx: Any, dy: torch.Tensor) -> tuple[torch.Tensor, ...]:
        capsules = [to_dlpack(each.detach()) for each in (*ctx.saved_tensors, dy)]
        return tuple(from_dlpack(each) for each in gradus_op.backward(*capsules))


torch.manual_seed(0)
x = torch.randn(5, 3, dtype=torch.float64).T.requires_grad_()  # Strides cross too.
weight = torch.randn(5, dtype=torch.float64, requires_grad=True)
torch.testing.assert_close(GradusOp.apply(x, weight), torch.rms_norm(x, (5,), weight, 1e-5))
torch.autograd.gradcheck(GradusOp.apply, (x, weight))
print("The values are PyTorch's, and torch.autograd.gradcheck passes.")
