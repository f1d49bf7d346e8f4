"""The shape of a compiled formula: which operators it applies to which series.

The compiler has already resolved dialects, variables and named formulas. A shape also leaves out what hardly changes
how stocks are ranked: constants, signs, the order of operands, logarithms and the like, and the handling of gaps and
splits. The many steps of one function, such as ``zscore``, become one operator again.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import xxhash

from sigfactor.data.storage.catalogue import SPLIT_RATIO
from sigfactor.factors.formula.kernels.pointwise import POINTWISE
from sigfactor.factors.formula.kernels.reductions import Reduce
from sigfactor.factors.formula.report_terms import Figure
from sigfactor.factors.formula.terms import Step

SUM = "sum"
PRODUCT = "product"
CHOICE = "choose"
AVERAGE = "average"
"""Any mean or sum of a stock's last days, whatever its weights."""
STANDING = "standing"
"""A stock's value against those of its peers: a rank, a z-score or a neutralised value."""
_OF_PEERS = "of peers"
_DELAY = "delay"
_CHANGE = "against delay"

_HEADS = {
    **dict.fromkeys(("add", "subtract"), SUM),
    **dict.fromkeys(("multiply", "divide"), PRODUCT),
    **dict.fromkeys(("maximum", "minimum"), "bound"),
    **dict.fromkeys(("less", "at_most", "equal"), "comparison"),
    **dict.fromkeys(("rank", "position", "gauss"), STANDING),
    **dict.fromkeys(("median", "highest", "group_sum", "group_mean", "group_std"), _OF_PEERS),
}
_WINDOW_HEADS = {
    **dict.fromkeys((Reduce.SUM, Reduce.MEAN, Reduce.LINEAR, Reduce.GEOMETRIC), AVERAGE),
    Reduce.OLDEST: _DELAY,
}
_READS = ("field", "bar", "factor", "symbol")
_ADJUSTMENTS = ("adj_factor", SPLIT_RATIO)
_ONLY_COUNT = ("is_known", "day_count")
_AS_FIRST_INPUT = ("beside", "coalesce", "spread")
_CHANGE_THE_ORDER = ("abs", "sign", "bound", "comparison")
"""The operators on one cell that do more than rescale a single series."""
_NAMED_PRODUCTS = {"amount": ("close", "volume"), "market_cap": ("close", "float_shares")}
_SIZE_OF_BARS = 2
"""The largest size of a number that is made of one day's bars, which may take dozens of steps."""


@dataclass(frozen=True, order=True)
class Shape:
    """A series, or an operator with its `operands` and the `days` of its window.

    Attributes
    ----------
    key
        A digest of its operands, by which shapes are compared.
    size
        The number of its series and operators. A field's daily change, such as ``returns``, is one series, and
        arithmetic on series alone, such as ``high / low``, is no operator.
    is_of_bars
        Whether it reads only one stock's intraday bars of one day.
    """

    head: str
    days: float
    key: str
    operands: tuple["Shape", ...] = field(compare=False)
    size: int = field(compare=False)
    is_of_bars: bool = field(compare=False)


def _series(name: str, *, is_of_bars: bool = False) -> Shape:
    return Shape(f"${name}", 0, "of bars" if is_of_bars else "", (), 1, is_of_bars)


def _applied(head: str, operands: Iterable[Shape], days: float = 0.0) -> Shape:
    operands = tuple(sorted(operands))
    if head == STANDING and operands[0].head == STANDING:
        return operands[0]
    is_daily_change = head in (_DELAY, _CHANGE) and days == 1 and not operands[0].operands
    is_plain_arithmetic = head in (SUM, PRODUCT) and all(operand.size == 1 for operand in operands)
    size = sum(operand.size for operand in operands)
    if not is_daily_change and not is_plain_arithmetic:
        size += 1
    is_of_bars = not days and head not in (STANDING, _OF_PEERS) and all(operand.is_of_bars for operand in operands)
    if is_of_bars:
        size = min(size, _SIZE_OF_BARS)
    described = ascii([(operand.head, float(operand.days), operand.key) for operand in operands])
    key = xxhash.xxh3_64_hexdigest(described.encode())
    return Shape(head, days, key, operands, size, is_of_bars)


def shapes_of(steps: Mapping[str, Step], closed: Collection[str] = ()) -> dict[str, Shape]:
    """The shape of each of some `steps` that the last one needs, by key. A constant or a count has none.

    A step whose key is among the `closed` ones is taken for a series of its own, and nothing inside it is given.
    """
    needed = {list(steps)[-1]}
    for key, step in reversed(list(steps.items())):
        if key in needed and key not in closed:
            needed.update(step.inputs)
    shapes: dict[str, Shape] = {}
    for key, step in steps.items():
        if key not in needed:
            continue
        if key in closed:
            shapes[key] = _series(key)
        elif step.op == "reports":
            shapes |= shapes_of(dict(Figure(*step.settings).steps), closed)
        else:
            shape = _shape(step, [shapes.get(source) for source in step.inputs])
            if shape:
                shapes[key] = shape
    return shapes


def regrouped(shape: Shape, like: Shape) -> Iterator[Shape]:
    """A `shape` such as ``abs(a * b) * c`` without the operator that groups its terms, if `like` has no fewer."""
    if shape.head not in (SUM, PRODUCT) or shape.head != like.head or len(shape.operands) > len(like.operands):
        return
    for operand in shape.operands:
        if [inner.head for inner in operand.operands] == [shape.head]:
            others = [other for other in shape.operands if other != operand]
            yield _arithmetic(shape.head, [*others, *operand.operands])


def recast(shape: Shape, like: Shape) -> Iterator[Shape]:
    """The operands of a `shape` as a sum or a product, if `like` is one and the shape is another operator."""
    if like.head in (SUM, PRODUCT) and shape.head != like.head and len(shape.operands) > 1:
        yield _arithmetic(like.head, shape.operands)


def _shape(step: Step, inputs: Sequence[Shape | None]) -> Shape | None:
    if step.op in _READS and step.settings[0] not in _ADJUSTMENTS:
        return _series(step.settings[0], is_of_bars=step.op == "bar")
    head = _HEADS.get(step.op, step.op)
    operands = list(dict.fromkeys(shape for shape in inputs if shape))
    if not operands or step.op in _ONLY_COUNT:
        return None
    if step.op in _AS_FIRST_INPUT:
        return inputs[0]
    if head in (STANDING, _OF_PEERS):
        return _applied(head, operands[:1]) if inputs[0] else None
    if step.op == "smoothed":
        _, _, newest_weight, _ = step.settings
        return _applied(AVERAGE, operands, 2 / newest_weight)
    if step.op == "rolling":
        return _window(step, operands)
    if step.op not in POINTWISE:
        return _applied(head, operands)
    if len(operands) == 1:
        return _applied(head, operands) if head in _CHANGE_THE_ORDER else operands[0]
    return _on_one_input(head, operands) or _arithmetic(head, operands)


def _window(step: Step, operands: Sequence[Shape]) -> Shape | None:
    series, kind, _, _, parameter = step.settings
    # Signature terms of one letter only correct those of several, as in an area.
    if kind == Reduce.COUNT or (kind == Reduce.SIGNATURE and len(series) == 1):
        return None
    head = _WINDOW_HEADS.get(kind, Reduce(kind).name)
    if parameter < 0:
        head += " of the negative"
    return _applied(head, operands, step.days if head == _DELAY else step.days + 1)


def _on_one_input(head: str, operands: Sequence[Shape]) -> Shape | None:
    """One operator for arithmetic that sets a value against its own peers or its own past; None for any other."""
    chains = [list(_within_the_day(operand)) for operand in operands]
    for base in chains[0]:
        if all(base in chain for chain in chains):
            above = {shape.head for chain in chains for shape in chain[: chain.index(base)]}
            if above & {STANDING, _OF_PEERS}:
                return _applied(STANDING, [base])
    for base in (operands[0], *operands[0].operands):
        others = [operand for operand in operands if operand != base]
        is_blend = head == SUM and base not in operands
        if not is_blend and all(operand.operands == (base,) for operand in others):
            heads = sorted(operand.head for operand in others)
            return _applied(f"against {' and '.join(heads)}", [base], max(operand.days for operand in others))
    return None


def _within_the_day(shape: Shape) -> Iterator[Shape]:
    """A `shape`, its operand, and so on, as long as each has a single operand and no window."""
    yield shape
    while len(shape.operands) == 1 and not shape.days:
        shape = shape.operands[0]
        yield shape


def _arithmetic(head: str, operands: Sequence[Shape]) -> Shape:
    """Brackets do not matter within a sum or a product."""
    flat: set[Shape] = set()
    for operand in operands:
        flat.update(operand.operands if operand.head == head and head in (SUM, PRODUCT) else [operand])
    for name, fields in _NAMED_PRODUCTS.items():
        factors = set(map(_series, fields))
        if head == PRODUCT and factors <= flat:
            flat = (flat - factors) | {_series(name)}
    return _applied(head, flat) if len(flat) > 1 else flat.pop()
