"""Eight numbers at a time, as the processor's vector instructions take them.

numba leaves loops as short as ours scalar. In `for at in spans(n)`, `array[at]` is a vector of
eight elements, on which arithmetic, comparisons, `&`, `|`, `abs`, `min` and `max` work. It can't be
branched on: use `where`, and the reductions below, which leave out the lanes from n on. The array
must have room for whole vectors. `at` may also be one plain index, as it always is uncompiled.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

WIDTH = 8
Lanes = Any  # one number or flag, or a vector of them
Span = Any


def spans(count: int) -> Any:
    return range(count)


def start_of(at: Span) -> int:
    return at


def before(at: Span, index: int | np.integer) -> Lanes:
    return at < index


def padded(array: Any, at: Span) -> Lanes:
    """`array[at]` for doubles without room for whole vectors: NaN past the end."""
    return array[at]


def where(flags: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return chosen if flags else otherwise


def root(values: Lanes) -> Lanes:
    return np.sqrt(values)


def total(at: Span, values: Lanes) -> float:
    return values


def largest(at: Span, values: Lanes) -> float:
    return values


def how_many(at: Span, flags: Lanes) -> int:
    return int(flags)


def first(at: Span, flags: Lanes) -> int:
    """The index of the first flag that is set. One must be."""
    return at


class _Vector(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.llvm = ir.VectorType(element, WIDTH)

    def unify(self, _: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


class _Span(types.Type):
    """Where a vector starts, and where its array ends."""


class _Spans(types.SimpleIteratorType):
    pass


REALS, FLAGS = _Vector("reals", ir.DoubleType()), _Vector("flags", ir.IntType(1))
FLAG = types.uint8  # as stored
SPAN = _Span("span")
SPANS = _Spans("spans", SPAN)
INDICES = ir.VectorType(cgutils.int32_t, WIDTH)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


def register_struct(kind: type, **members: Any) -> None:
    register_model(kind)(lambda manager, of: models.StructModel(manager, of, [*members.items()]))


register_struct(_Span, start=types.intp, end=types.intp)
register_struct(_Spans, start=types.EphemeralPointer(types.intp), end=types.intp)


def compiled(function: Any, result: Any, *parameters: Any) -> Callable[[Any], Any]:
    """Give compiled code this form of `function`, as `build(builder, *arguments)` writes it.

    A number or a switch is spread over all lanes where a vector is wanted.
    """
    numbers = dict.fromkeys((REALS, types.float64, types.intp), types.Number)
    scalars = numbers | dict.fromkeys((FLAGS, types.boolean), types.Boolean)
    vectorial = any(isinstance(kind, _Vector) for kind in parameters)

    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            has_vector = any(isinstance(kind, _Vector) for kind in given)
            if has_vector == vectorial and len(given) == len(parameters):
                pairs = zip(given, parameters, strict=True)
                if all(a == b or isinstance(a, scalars.get(b, ())) for a, b in pairs):
                    return result(*parameters)
            return None

    def register(build: Any) -> Any:
        templates.infer_global(function)(Template)
        lower_builtin(function, *parameters)(lambda _, builder, __, given: build(builder, *given))
        return build

    return register


def _spread(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(one, one, INDICES(None))


@lower_cast(types.Number, _Vector)
@lower_cast(types.Boolean, _Vector)
def _as_vector(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    element = types.float64 if wanted == REALS else types.boolean
    return _spread(builder, context.cast(builder, value, given, element))


def _live(builder: Any, span: Any) -> Any:
    """The lanes that lie inside the array."""
    left = builder.sub(builder.extract_value(span, 1), builder.extract_value(span, 0))
    left = _spread(builder, builder.trunc(left, cgutils.int32_t))
    return builder.icmp_signed("<", INDICES([*range(WIDTH)]), left)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _vector_at(context: Any, builder: Any, place: Any, element: Any) -> Any:
    kind = ir.VectorType(context.get_data_type(element), WIDTH)
    return builder.bitcast(place, kind.as_pointer())


def load(context: Any, builder: Any, place: Any, element: Any) -> Any:
    """The elements from `place` on, as flags or as doubles."""
    vector = builder.load(_vector_at(context, builder, place, element), align=1)
    if element == FLAG:
        return builder.icmp_unsigned("!=", vector, vector.type(None))
    widen = builder.sitofp if isinstance(element, types.Integer) else builder.fpext
    return widen(vector, REALS.llvm)


def store(context: Any, builder: Any, place: Any, element: Any, vector: Any) -> None:
    narrow = builder.fptosi if isinstance(element, types.Integer) else builder.fptrunc
    narrow = builder.zext if element == FLAG else narrow
    target = _vector_at(context, builder, place, element)
    builder.store(narrow(vector, target.type.pointee), target, align=1)


@templates.infer_global(operator.getitem)
@templates.infer_global(operator.setitem)
class _SpanOfArray(templates.AbstractTemplate):
    def generic(self, given: tuple[Any, ...], _: Any) -> Any:
        array = given[0]
        if given[1] == SPAN and isinstance(array, types.Array) and array.layout == "C":
            return REALS(*given) if len(given) == 2 else types.none(array, SPAN, REALS)
        return None


def _place(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, given[0]).data
    start = builder.extract_value(given[1], 0) if signature.args[1] == SPAN else given[1]
    return builder.gep(data, [start])


@lower_builtin(operator.getitem, types.Array, _Span)
@lower_builtin(operator.setitem, types.Array, _Span, _Vector)
def _span_of_array(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    place, access = _place(context, builder, signature, given), store if given[2:] else load
    return access(context, builder, place, signature.args[0].dtype, *given[2:])


@type_callable(padded)
def _type_padded(_: Any) -> Any:
    return lambda array, at: REALS if at == SPAN else array.dtype


@lower_builtin(padded, types.Array, types.Any)
def _padded(context: Any, builder: Any, signature: Any, given: Any) -> Any:
    place = _place(context, builder, signature, given)
    if signature.args[1] != SPAN:
        return builder.load(place)
    rest = (cgutils.int32_t(1), _live(builder, given[1]), REALS.llvm(float("nan")))
    return call(builder, f"llvm.masked.load.v{WIDTH}f64.p0", REALS.llvm, place, *rest)


@compiled(spans, SPANS, types.intp)
def make_spans(builder: Any, count: Any) -> Any:
    start = cgutils.alloca_once_value(builder, count.type(0))
    return cgutils.make_anonymous_struct(builder, (start, count))


@lower_builtin("iternext", _Spans)
@imputils.iternext_impl(imputils.RefType.UNTRACKED)
def _next_span(_: Any, builder: Any, __: Any, given: Any, result: Any) -> None:
    counter, end = cgutils.unpack_tuple(builder, given[0])
    start = builder.load(counter)
    result.set_valid(builder.icmp_signed("<", start, end))
    result.yield_(cgutils.make_anonymous_struct(builder, (start, end)))
    builder.store(builder.add(start, start.type(WIDTH)), counter)


@compiled(operator.add, SPAN, SPAN, types.intp)
def _shifted(builder: Any, span: Any, by: Any) -> Any:
    ends = [builder.add(end, by) for end in cgutils.unpack_tuple(builder, span)]
    return cgutils.make_anonymous_struct(builder, ends)


@compiled(start_of, types.intp, SPAN)
def _start_of(builder: Any, span: Any) -> Any:
    return builder.extract_value(span, 0)


@compiled(before, FLAGS, SPAN, types.intp)
def _before(builder: Any, span: Any, index: Any) -> Any:
    return _live(builder, builder.insert_value(span, index, 1))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _folded(combine: Any, neutral: float) -> Any:
    def build(builder: Any, span: Any, values: Any) -> Any:
        values = builder.select(_live(builder, span), values, REALS.llvm(neutral))
        for distance in (4, 2, 1):
            partners = INDICES([lane ^ distance for lane in range(WIDTH)])
            values = combine(builder, values, builder.shuffle_vector(values, values, partners))
        return builder.extract_element(values, cgutils.int32_t(0))

    return build


def _bits(builder: Any, span: Any, flags: Any) -> Any:
    bits = builder.bitcast(builder.and_(flags, _live(builder, span)), ir.IntType(WIDTH))
    return builder.zext(bits, cgutils.intp_t)


@compiled(how_many, types.intp, SPAN, FLAGS)
def _how_many(builder: Any, span: Any, flags: Any) -> Any:
    return builder.ctpop(_bits(builder, span, flags))


@compiled(first, types.intp, SPAN, FLAGS)
def _first(builder: Any, span: Any, flags: Any) -> Any:
    lane = builder.cttz(_bits(builder, span, flags), cgutils.false_bit)
    return builder.add(builder.extract_value(span, 0), lane)


def _register_operators() -> None:
    build = ir.IRBuilder
    arithmetic = {"add": build.fadd, "sub": build.fsub, "mul": build.fmul, "truediv": build.fdiv}
    for name, instruction in (*arithmetic.items(), ("and", build.and_), ("or", build.or_)):
        kind = REALS if name in arithmetic else FLAGS
        for spelling in (f"__{name}__", f"__i{name}__"):
            compiled(getattr(operator, spelling), kind, kind, kind)(instruction)
    signs = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
    for name, sign in signs.items():
        compare = build.fcmp_unordered if name == "ne" else build.fcmp_ordered
        compiled(getattr(operator, name), FLAGS, REALS, REALS)(
            lambda builder, a, b, compare=compare, sign=sign: compare(builder, sign, a, b)
        )
    compiled(operator.neg, REALS, REALS)(build.fneg)
    compiled(abs, REALS, REALS)(lambda b, x: call(b, f"llvm.fabs.v{WIDTH}f64", x.type, x))
    compiled(root, REALS, REALS)(lambda b, x: call(b, f"llvm.sqrt.v{WIDTH}f64", x.type, x))
    compiled(max, REALS, REALS, REALS)(_larger)
    compiled(min, REALS, REALS, REALS)(_smaller)
    compiled(where, REALS, FLAGS, REALS, REALS)(build.select)
    compiled(total, types.float64, SPAN, REALS)(_folded(build.fadd, 0.0))
    compiled(largest, types.float64, SPAN, REALS)(_folded(_larger, -float("inf")))


def _register_scalar_forms() -> None:
    real, index = types.float64, types.intp
    compiled(where, real, types.boolean, real, real)(ir.IRBuilder.select)
    compiled(root, real, real)(lambda builder, x: call(builder, "llvm.sqrt.f64", x.type, x))
    compiled(how_many, index, index, types.boolean)(lambda b, at, flag: b.zext(flag, at.type))
    compiled(start_of, index, index)(lambda _, at: at)
    compiled(before, types.boolean, index, index)(lambda b, at, i: b.icmp_signed("<", at, i))
    for reduction in (total, largest):
        compiled(reduction, real, index, real)(lambda _, at, value: value)


_register_operators()
_register_scalar_forms()
