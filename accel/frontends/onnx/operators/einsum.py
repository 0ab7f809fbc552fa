"""Einsum of any number of operands, as products of two."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence

from accel.errors import GraphError
from accel.frontends.onnx.registry import Node, check_size, operator
from accel.graph import ops, reductions
from accel.graph.tensor import Tensor
from accel.graph.tensor import node as operation

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def _spelled_out(equation: str, operands: Sequence[Tensor]) -> tuple[list[str], str]:
    """A letter for each axis of every operand and of the result. Unused letters stand for `...`."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands) or not all(map(_TERM.fullmatch, [*terms, result])):
        raise GraphError(f"'{equation}' is no equation for {len(operands)} operand(s)")
    if not arrow:
        result = "..." + "".join(sorted(x for x in given if x.isalpha() and given.count(x) == 1))
    unnamed = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands)]
    batch = "".join(x for x in string.ascii_letters if x not in equation)[: max(*unnamed, 0)]
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, unnamed)]
    result = result.replace("...", batch)
    is_result = len(set(result)) == len(result) and set(result) <= set("".join(terms))
    if not is_result or any(len(term) != x.ndim for term, x in zip(terms, operands)):
        raise GraphError(f"'{equation}' does not fit the shapes {[x.shape for x in operands]}")
    return terms, result


def _diagonal(term: str, x: Tensor) -> tuple[str, Tensor]:
    """With each letter once."""
    extents = dict(zip(term, x.shape))
    if len(extents) == len(term):
        return term, x
    if tuple(extents[letter] for letter in term) != x.shape:
        raise GraphError(f"'{term}' names no diagonal of shape {x.shape}")
    steps = tuple(tuple(int(each == letter and n > 1) for each in term) for letter, n in extents.items())
    return "".join(extents), operation(ops.Reindex((0,) * x.ndim, steps), [x], extents.values())


def _summed_to(term: str, x: Tensor, letters: str) -> Tensor:
    """With an axis for each of `letters`, of length 1 where it has none. Other axes are summed over."""
    kept = [letter for letter in term if letter in letters]
    x = x.sum([axis for axis, letter in enumerate(term) if letter not in letters])
    axes = [kept.index(letter) if letter in kept else None for letter in letters]
    return x.reindex([(1 if axis is None else x.shape[axis], axis, 1) for axis in axes])


@operator("Einsum")
def einsum(node: Node, first: Tensor, *others: Tensor, equation: str) -> Tensor:
    terms, result = _spelled_out(equation, [first, *others])
    (term, x), *rest = map(_diagonal, terms, [first, *others])
    while rest:
        (other, y), *rest = rest
        needed = result + "".join(later for later, _ in rest)
        kept = "".join(letter for letter in dict.fromkeys(needed) if letter in term + other)
        if set(term) & set(other) <= set(kept):
            x = _summed_to(term, x, kept) * _summed_to(other, y, kept)
        else:
            x = reductions.einsum(f"{term},{other}->{kept}", x, y)
        check_size(x.shape)
        term = kept
    return x if term == result else _summed_to(term, x, result)
