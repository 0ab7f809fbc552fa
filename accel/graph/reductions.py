"""Sums of products, and running sums."""

from __future__ import annotations

import re

from accel.errors import GraphError
from accel.graph import ops
from accel.graph.shapes import pad
from accel.graph.tensor import Operand, Tensor, as_tensor, node

_TERM = r"(\w*(?:\.\.\.)?\w*)"


def einsum(subscripts: str, left: Operand, right: Operand) -> Tensor:
    """An exact sum of products of two tensors. Operands of over 16 bits are narrowed first.

    Args:
        subscripts: As in NumPy, with the result named: "fk,kn->fn". `...` stands for a batch.
        left: The first operand.
        right: The second.

    Returns:
        The sums.

    Raises:
        GraphError: If the subscripts do not fit the shapes.

    Example:
        >>> accel.einsum("fk,kn->fn", np.ones((4, 3)), accel.input("x", (3, 5))).shape
        (4, 5)
    """
    operands, output = _labelled(subscripts, as_tensor(left), as_tensor(right))
    extents: dict[str, int] = {}
    for letters, tensor in operands:
        for letter, extent in zip(letters, tensor.shape):
            known = extents.get(letter, extent)
            if known != extent and (letter not in output or 1 not in (known, extent)):
                shapes = " and ".join(str(tensor.shape) for _, tensor in operands)
                raise GraphError(f"the shapes {shapes} disagree on axis '{letter}' of '{subscripts}'")
            extents[letter] = max(known, extent)
    order = [*output, *(letter for letter in extents if letter not in output)]
    aligned = []
    for letters, tensor in operands:
        axes = [letters.index(letter) if letter in letters else None for letter in order]
        aligned.append(
            tensor.reindex([(1 if axis is None else tensor.shape[axis], axis, 1) for axis in axes])
        )
    return node(ops.Contract(), aligned, [extents[letter] for letter in output])


def _labelled(subscripts: str, *tensors: Tensor) -> tuple[list[tuple[list[str], Tensor]], list[str]]:
    """A label for each axis of the operands and of the result. Those of `...` count from the right."""
    found = re.fullmatch(rf"{_TERM},{_TERM}->{_TERM}", subscripts.replace(" ", ""))
    if not found:
        raise GraphError(f"'{subscripts}' is not of the form 'ik,kj->ij'")
    *terms, result = found.groups()

    def labels(term: str, spare: int) -> list[str]:
        before, dots, after = term.partition("...")
        return [*before, *(f"...[{axis}]" for axis in range(-spare, 0) if dots), *after]

    spares = [tensor.ndim - len(term.replace("...", "")) for term, tensor in zip(terms, tensors)]
    operands = [(labels(term, spare), tensor) for term, spare, tensor in zip(terms, spares, tensors)]
    for term, (letters, tensor) in zip(terms, operands):
        if len(set(letters)) != len(letters) or len(letters) != tensor.ndim:
            raise GraphError(f"'{term}' does not name each axis of shape {tensor.shape} once")
    output, known = labels(result, max(spares)), {letter for letters, _ in operands for letter in letters}
    if len(set(output)) != len(output) or not known.issuperset(output):
        raise GraphError(f"the result of '{subscripts}' must have distinct axes of its operands")
    if max(spares) and "..." not in result:
        raise GraphError(f"the result of '{subscripts}' must keep the axes of `...`")
    return operands, output


def matmul(left: Operand, right: Operand) -> Tensor:
    """The matrix product, as `left @ right` gives it.

    Args:
        left: A vector, a matrix, or a stack of matrices.
        right: Likewise. Stacks broadcast.

    Returns:
        The exact sums.

    Raises:
        GraphError: If the shapes do not fit.
    """
    a, b = as_tensor(left), as_tensor(right)
    if not (a.ndim and b.ndim):
        raise GraphError(f"`@` needs at least one axis on each side, not shapes {a.shape} and {b.shape}")
    row, column = "i" * (a.ndim > 1), "j" * (b.ndim > 1)
    return einsum(f"...{row}k,...k{column}->...{row}{column}", a, b)


def cumsum(x: Tensor, axis: int = -1) -> Tensor:
    """The exact running sum, by doubling the distance that has been summed.

    Args:
        x: The values.
        axis: The axis to sum along.

    Returns:
        A tensor of the same shape.
    """
    (axis,) = x.axes(axis)
    distance = 1
    while distance < x.shape[axis]:
        earlier = x[(slice(None),) * axis + (slice(-distance),)]
        x = x + pad(earlier, [(distance, 0)] + [(0, 0)] * (x.ndim - axis - 1))
        distance *= 2
    return x
