"""The operator, as a function of tensors."""

import accel
from accel import imaging


def sharpen(image: accel.Tensor, amount: float) -> accel.Tensor:
    """Add back `amount` times the detail that a blur removes."""
    detail = image - imaging.gaussian(image, sigma=1.0)
    return imaging.rounded_to(image + amount * detail, imaging.UINT8)
