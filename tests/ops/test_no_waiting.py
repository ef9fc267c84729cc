"""No backward pass makes the host wait for the device, which a CUDA graph could not capture."""

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import wfsl_ext
from problems import CASES, REGISTERED, declared_case
from wfsl_ext._runtime.launch import as_tuple
from wfsl_ext.reference.product import product

# They give a number to the host, or a shape that depends on values.
READS = {"_local_scalar_dense", "equal", "is_nonzero", "nonzero", "masked_select", "_unique2"}
# It marks a tensor made of Python's numbers, which a GPU would have to be sent.
SENDS = {"lift_fresh"}


def waits_of(call):
    """Seen by the profiler: for meta or fake tensors, and under a mode, torch takes other paths."""
    with torch.autograd.profiler.profile() as profile:
        call()
    names = {event.name.removeprefix("aten::") for event in profile.function_events}
    return names & (READS | SENDS)


def test_the_profiler_sees_torchs_own_product_and_a_list_of_indices():
    values = torch.ones(2, 3, requires_grad=True)
    assert waits_of(values.prod(-1).sum().backward) & READS
    assert waits_of(lambda: values[:, [2, 0]]) & SENDS


@pytest.mark.parametrize("case", [case for case in CASES if REGISTERED[case.split()[0]].backward])
def test_no_backward_pass_reads_or_sends_a_value(case):
    op, arguments = declared_case(case, requires_grad=True)
    leaves = [value for value in arguments if getattr(value, "requires_grad", False)]
    total = sum(output.sum() for output in as_tuple(op.registered(*arguments)))
    assert waits_of(lambda: torch.autograd.grad(total, leaves, materialize_grads=True)) == set()


@pytest.mark.parametrize("count", [0, 1, 2, 5, 12])
def test_the_product_and_its_derivatives_with_zero_and_negative_factors(count):
    factors = torch.randn(3, count, dtype=torch.float64)
    factors[1, :1], factors[2, :2] = 0, 0
    torch.testing.assert_close(product(factors), factors.prod(-1))
    if count:
        assert gradcheck(product, factors.requires_grad_())
        assert gradgradcheck(product, factors, fast_mode=True)


def test_the_papers_gradient_where_a_factor_is_zero_or_negative(device):
    """A factor is 1 - 2 exp(-1.5 t^2 / (12 - t^2)). At this `t` it is 0, and at t = 0 it is -1."""

    def bounds(embeds):
        protos, radii = embeds.new_zeros(3, 1), embeds.new_tensor([1.0, 0.5, 0.25])
        return wfsl_ext.paper.bound(embeds, protos, radii, support_radius=0.0)

    log_2 = torch.tensor(2.0, dtype=torch.float64).log()
    t = (12 * log_2 / (1.5 + log_2)).sqrt().item()
    embeds = torch.tensor([[1 + t], [1.0]], dtype=torch.float64, device=device)
    at_zero, at_negative = bounds(embeds).tolist()
    assert abs(at_zero) < 1e-9
    assert at_negative < 0
    assert gradcheck(bounds, embeds.requires_grad_())
