"""Any legal expression can be covered by the lanes' passes."""

import pytest

from tests.support.checks import assert_identical
from tests.support.expressions import random_kernel

CONSTANT_CHOICE = 3005
"""A seed that chooses a product by a constant condition. Both would need the lanes' operand `c`."""


@pytest.mark.parametrize(
    "seeds", [range(250), [CONSTANT_CHOICE], pytest.param(range(250, 4000), marks=pytest.mark.full)], ids=str
)
def test_random_expressions(seeds, devices):
    for seed in seeds:
        program, inputs, _ = random_kernel(seed)
        try:
            assert_identical(devices("rtl"), program, [inputs])
        except Exception as error:
            raise AssertionError(f"seed {seed} fails") from error
