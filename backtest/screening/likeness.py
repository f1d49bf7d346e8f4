"""Whether a formula has a part that is, or is nearly, another formula. Both are compared by their shapes.

The larger the original, the less likely it is that someone wrote the like of it unaided. So a larger one is recognised
after more edits, and anywhere in a formula, while a small one must be a term of the formula's blend.
"""

from collections.abc import Collection, Iterator
from functools import cached_property

from sigfactor.backtest.screening.shapes import (
    AVERAGE,
    CHOICE,
    PRODUCT,
    STANDING,
    SUM,
    Shape,
    recast,
    regrouped,
    shapes_of,
)
from sigfactor.factors.formula.compiler import Formula

_ADDITION = 0.5
"""What an added operator counts as. One that is swapped or removed counts as one edit, and so does a series."""
_EDITED_SHARE = 0.25
"""The most edits, as a share of the original's size."""
_PLAIN_SIZE = 2
"""The size of one operator on one series, which no edit leaves recognisable."""
_NEAR_WINDOWS = 4
"""A window that is changed by more than this factor counts as an edit."""


class Original:
    """A `formula` that others may have been made from. Its outer ranks and neutralisations are not part of it."""

    def __init__(self, formula: Formula) -> None:
        self.key = formula.key
        whole = shapes_of(formula.steps).get(formula.key)
        self.shape = _unranked(whole) if whole else None
        self.heads = {part.head for part in _parts(self.shape)} if self.shape else set()

    @property
    def is_one_series(self) -> bool:
        """Whether it only ranks a series, such as ``cap``, that any formula may use."""
        return self.shape is None or self.shape.size == 1


class Suspect:
    """A `formula` that may have been made from others. Its steps that have the `closed` keys are not looked into."""

    def __init__(self, formula: Formula, closed: Collection[str] = ()) -> None:
        self._closed = closed
        self._shapes = shapes_of(formula.steps, closed)
        self._whole = self._shapes.get(formula.key)
        self._parts = set(self._shapes.values())
        self._heads = {part.head for part in self._parts}

    @cached_property
    def _terms(self) -> set[Shape]:
        """What the formula is a blend of, before and after any ranking, neutralising, smoothing or masking."""
        terms: set[Shape] = set()
        waiting = [self._whole] if self._whole else []
        while waiting:
            term = waiting.pop()
            if term not in terms and _passes_on_its_operands(term):
                waiting += term.operands
            terms.add(term)
        return terms

    def contains(self, original: Original) -> bool:
        """Whether it has the `original` unchanged. One that only ranks a series must be a term of its blend."""
        if original.key not in self._shapes or original.key in self._closed:
            return False
        return not original.is_one_series or self._shapes[original.key] in self._terms

    def resembles(self, original: Original) -> bool:
        """Whether a few edits turn the `original` into a part of it. One that only ranks a series must be all of it."""
        shape = original.shape
        if shape is None or self._whole is None:
            return False
        if original.is_one_series:
            return shape == _unranked(self._whole)
        if len(original.heads - self._heads) > _most_edits(shape.size, is_term=True):
            return False
        for part in self._parts:
            most = _most_edits(shape.size, is_term=part in self._terms)
            if _edits(shape, part, most) <= most:
                return True
        return False


def _passes_on_its_operands(shape: Shape) -> bool:
    """Whether a bet on the `shape` is still one on each of its operands."""
    if shape.head == PRODUCT:
        return all(operand.head == STANDING for operand in shape.operands)
    return shape.head in (SUM, STANDING, AVERAGE, CHOICE)


def _unranked(shape: Shape) -> Shape:
    return shape.operands[0] if shape.head == STANDING else shape


def _most_edits(size: int, *, is_term: bool) -> float:
    """Each series or operator beyond the plain size allows an addition. Lying deep in another formula takes one."""
    additions = size - _PLAIN_SIZE if is_term else size - _PLAIN_SIZE - 1
    return min(additions * _ADDITION, size * _EDITED_SHARE)


def _parts(shape: Shape) -> Iterator[Shape]:
    yield shape
    for operand in shape.operands:
        yield from _parts(operand)


def _edits(original: Shape, edited: Shape, most: float) -> float:
    """The edits that turn one shape into another. Any result above `most` says only that there are too many."""
    if original == edited:
        return 0
    if most < 0:
        return original.size
    # All of it is written anew, or an operator is kept or swapped, or one is added, or one is removed.
    ways: list[float] = [original.size]
    if original.operands and edited.operands:
        swap = 0 if _is_same_operator(original, edited) else 1
        ways.append(swap + _edits_of_operands(original, edited, most - swap))
    if edited.size > 1:
        before_addition = [*edited.operands, *regrouped(edited, original)]
        ways += [_ADDITION + _edits(original, before, most - _ADDITION) for before in before_addition]
    for kept in original.operands:
        removed = 1 + sum(operand.size for operand in original.operands) - kept.size
        ways.append(removed + _edits(kept, edited, most - removed))
    # Sums and products have lost their brackets, so an edit of theirs may also group the operands differently.
    after_edit = [*regrouped(original, edited), *recast(original, edited)]
    ways += [1 + _edits(after, edited, most - 1) for after in after_edit]
    ways += [1 + _edits(original, before, most - 1) for before in recast(edited, original)]
    return min(ways)


def _is_same_operator(first: Shape, second: Shape) -> bool:
    shorter, longer = sorted([first.days, second.days])
    return first.head == second.head and longer <= _NEAR_WINDOWS * shorter


def _edits_of_operands(original: Shape, edited: Shape, most: float) -> float:
    """Operands are paired in any order, those that share most first."""
    pairs = [(_edits(old, new, most) - old.size, old, new) for old in original.operands for new in edited.operands]
    old_left = set(original.operands)
    new_left = set(edited.operands)
    edits: float = sum(old.size for old in original.operands)
    for saving, old, new in sorted(pairs):
        if old in old_left and new in new_left:
            edits += saving
            old_left.remove(old)
            new_left.remove(new)
    return edits + _ADDITION if new_left else edits
