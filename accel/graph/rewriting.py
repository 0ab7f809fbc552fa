"""Rebuilding tensors from the inputs up, which is how every pass changes a graph."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from accel.graph import ops
from accel.graph.tensor import Tensor, node, ordered

Rule = Callable[[Tensor, Tensor], Tensor]
"""Given a tensor, and the same operation on its rewritten operands, returns what replaces it."""


def loop(
    count: int, carries: Sequence[Tensor], results: Sequence[Tensor], starts: Sequence[Tensor]
) -> Tensor:
    """A `Repeat`, whose operands are `starts` and then whatever its body uses from outside."""
    varying = dict.fromkeys(carries)
    for tensor in ordered(results):
        if any(arg in varying for arg in tensor.args):
            varying[tensor] = None
    used = dict.fromkeys([*results, *(arg for tensor in varying for arg in tensor.args)])
    outside = [tensor for tensor in used if tensor not in varying]
    return Tensor(ops.Repeat(count, tuple(carries), tuple(results)), [*starts, *outside], ())


def with_bodies(roots: Iterable[Tensor], known: Iterable[Tensor] = ()) -> list[Tensor]:
    """Every tensor that `roots` need, operands first. A loop's variables and body stand just before it."""
    found = dict.fromkeys(known)
    skipped = len(found)

    def visit(wanted: Iterable[Tensor]) -> None:
        for tensor in ordered(wanted, found):
            if isinstance(tensor.op, ops.Repeat):
                visit([*tensor.op.carries, *tensor.op.results])
            found[tensor] = None

    visit(roots)
    return list(found)[skipped:]


def on(tensor: Tensor, args: Sequence[Tensor]) -> Tensor:
    """The same operation on other operands."""
    if all(new is old for new, old in zip(args, tensor.args, strict=True)):
        return tensor
    keeps_its_node = isinstance(tensor.op, ops.Narrow | ops.State)
    copy = (Tensor if keeps_its_node else node)(tensor.op, args, tensor.shape)
    copy.name, copy.source, copy.is_copy = tensor.name, tensor.source, True
    return copy


def inherit(new: Tensor, old: Tensor, earlier: Container[Tensor]) -> list[Tensor]:
    """Give the tensors that were just made to replace `old` its source line, and return them."""
    made = ordered([new], earlier)
    for tensor in made:
        tensor.source = tensor.source if tensor.is_copy else old.source
    if made and old.name:
        new.name = old.name
    return made


def rewrite(
    roots: Iterable[Tensor], rule: Rule, known: Sequence[Tensor] = (), foreign: Sequence[Tensor] = ()
) -> dict[Tensor, Tensor]:
    """What each tensor under `roots` becomes. One that is `known`, or that nothing changes, stays itself.

    `foreign` tensors are those that the rule brings in from elsewhere. They keep their names and sources.
    """
    order = with_bodies(roots, known)
    replaced = {tensor: tensor for tensor in known}
    earlier = {*order, *known, *foreign}
    for old in order:
        is_loop = isinstance(old.op, ops.Repeat)
        new = loop_on(old, replaced) if is_loop else on(old, [replaced[arg] for arg in old.args])
        earlier.add(new)
        replaced[old] = rule(old, new)
        earlier.update(inherit(replaced[old], old, earlier))
    return replaced


def loop_on(old: Tensor, replaced: Mapping[Tensor, Tensor]) -> Tensor:
    """The same loop with its variables, results and first values replaced."""
    assert isinstance(old.op, ops.Repeat)
    parts = (old.op.carries, old.op.results, old.args[: len(old.op.carries)])
    if all(replaced[tensor] is tensor for part in parts for tensor in part):
        return old
    new = loop(old.op.count, *([replaced[tensor] for tensor in part] for part in parts))
    new.source = old.source
    return new


def substituted(
    roots: Sequence[Tensor], replacements: Mapping[Tensor, Tensor], known: Sequence[Tensor] = ()
) -> list[Tensor]:
    """What `roots` become where other tensors stand in for some of those under them."""
    new = rewrite(roots, lambda old, copy: replacements.get(old, copy), known, [*replacements.values()])
    return [new[root] for root in roots]


def unrolled(roots: Sequence[Tensor]) -> dict[Tensor, Tensor]:
    """What each tensor under `roots` becomes once every loop is written out."""
    finished: dict[Tensor, list[Tensor]] = {}

    def last_values(repeat: Tensor) -> list[Tensor]:
        assert isinstance(repeat.op, ops.Repeat)
        carries, results = repeat.op.carries, repeat.op.results
        values, outside = list(repeat.args[: len(carries)]), repeat.args[len(carries) :]
        formats = [getattr(carry.op, "format", None) for carry in carries]
        for step in range(repeat.op.count + 1):
            values = [x.narrow(format) if format else x for x, format in zip(values, formats)]
            if step < repeat.op.count:
                values = substituted(results, dict(zip(carries, values)), outside)
        return values

    def rule(old: Tensor, new: Tensor) -> Tensor:
        if isinstance(new.op, ops.Repeat):
            finished[new] = last_values(new)
        return finished[new.args[0]][new.op.position] if isinstance(new.op, ops.Result) else new

    return rewrite(roots, rule)
