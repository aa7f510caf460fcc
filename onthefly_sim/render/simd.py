"""A small matrix product in vector registers, for numba kernels.

numba's own loops keep the sums in memory and take over twice as long, and BLAS needs overlapping
windows copied apart first. The vectors are LLVM's, which it lowers for whatever processor it finds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# This many sums fit the registers of AVX2, AVX-512 and NEON alike.
WINDOWS, LANES = 6, 16


@intrinsic
def products(
    _: Any, sums: Any, first_sum: Any, sum_step: Any, samples: Any, first: Any, step: Any, weights: Any
) -> Any:
    """For each of WINDOWS values of n, with contiguous float32 arrays and `weights` [taps, LANES]:

    sums[first_sum + n * sum_step :][:LANES] = samples[first + n * step :][:taps] @ weights
    """
    if any(array.dtype != types.float32 or array.layout != "C" for array in (sums, samples, weights)):
        return None
    return types.void(sums, types.intp, types.intp, samples, types.intp, types.intp, weights), _generate


def _generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    sums, samples, weights = (
        context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 3, 6)
    )
    vector, index = ir.VectorType(ir.FloatType(), LANES), context.get_value_type(types.intp)
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
    )

    def windows(array: Any, first: Any, step: Any) -> list[Any]:
        return [
            builder.gep(array.data, [builder.add(first, builder.mul(step, index(n)))]) for n in range(WINDOWS)
        ]

    def as_vector(pointer: Any) -> Any:
        return builder.bitcast(pointer, vector.as_pointer())

    def spread(value: Any) -> Any:
        single = builder.insert_element(vector(None), value, ir.IntType(32)(0))
        return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))

    totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(WINDOWS)]
    sources = windows(samples, *arguments[4:6])
    with cgutils.for_range(builder, builder.extract_value(weights.shape, 0)) as tap:
        row = builder.load(
            as_vector(builder.gep(weights.data, [builder.mul(tap.index, index(LANES))])), align=4
        )
        for total, source in zip(totals, sources, strict=True):
            sample = spread(builder.load(builder.gep(source, [tap.index])))
            builder.store(builder.call(multiply_add, [sample, row, builder.load(total)]), total)
    for total, target in zip(totals, map(as_vector, windows(sums, *arguments[1:3])), strict=True):
        builder.store(builder.load(total), target, align=4)
