"""Each kernel's time, and the share of the device's measured bandwidth and arithmetic."""

import pytest

from kernel_times import HEADER, profile_call, table
from machine import ceilings
from profiled_calls import CASES, work_of


@pytest.mark.long
@pytest.mark.parametrize(("op", "shape"), CASES)
def test_profile(op, shape, tables, device):
    call, size, operations = work_of(op, shape, device)
    kernels, limits = profile_call(call, device), ceilings(device)
    assert any("wfsl" in kernel.name for kernel in kernels), "the profiler saw none of our kernels"
    title = (
        f"kernels, beside {limits.bytes_a_second / 1e9:,.0f} GB/s and "
        f"{limits.operations_a_second / 1e9:,.0f} GFLOP/s in float32"
    )
    lines = table(f"{op}: {shape}", kernels, size, operations, limits)
    tables.setdefault(title, [HEADER]).extend(lines)
