"""The two innermost loops of finding, as vector instructions, which numba does not find for them by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64
CLEAR = 8  # pixels
GROUP = 8  # bytes of at most 31 add up within a byte


@intrinsic
def sum_lanes(typing_context: Any, sums: Any, flat: Any, start: Any, offsets: Any) -> Any:
    """In a kernel: `sums[i] = Σ flat[start + offset + i]` for i below LANES. Returns the greatest.

    `sums` are uint16, `flat` holds bytes of at most 31, and `offsets` are int32, a multiple of GROUP in number. All are
    contiguous.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        out, source, shifts = (context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1, 3))
        bytes_, words = ir.VectorType(ir.IntType(8), LANES), ir.VectorType(ir.IntType(16), LANES)
        first, total = builder.gep(source.data, [arguments[2]]), cgutils.alloca_once_value(builder, words(None))
        index = shifts.nitems.type
        with cgutils.for_range_slice(builder, index(0), shifts.nitems, index(GROUP)) as (at, _):
            group = bytes_(None)
            for k in range(GROUP):
                offset = builder.load(builder.gep(shifts.data, [builder.add(at, index(k))]))
                place = builder.bitcast(builder.gep(first, [offset]), bytes_.as_pointer())
                group = builder.add(group, builder.load(place, align=1))
            builder.store(builder.add(builder.load(total), builder.zext(group, words)), total)
        result = builder.load(total)
        builder.store(result, builder.bitcast(out.data, words.as_pointer()), align=2)
        greatest = ir.FunctionType(words.element, [words])
        reduce = cgutils.get_or_insert_function(builder.module, greatest, f"llvm.vector.reduce.umax.v{LANES}i16")
        return builder.zext(builder.call(reduce, [result]), ir.IntType(64))

    return types.int64(sums, flat, types.int64, offsets), generate


@intrinsic(prefer_literal=True)
def bilinear(typing_context: Any, pixels: Any, u: Any, v: Any, channels: Any) -> Any:
    """In a kernel: three channels of a contiguous uint8 image at a float32 place between its pixels, as float32.

    `channels` is the literal 1 or 3; with 1, only the first result means anything. Eight bytes are read from two
    rows, so the place must lie in the image, and CLEAR pixels from its right side.
    """
    if not isinstance(channels, types.IntegerLiteral):
        return None
    step = channels.literal_value

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        image, single, index = (
            context.make_array(signature.args[0])(context, builder, arguments[0]),
            ir.FloatType(),
            ir.IntType(64),
        )
        pitch = builder.extract_value(image.strides, 0)
        left, top = (builder.fptosi(place, index) for place in arguments[1:3])
        first = builder.gep(image.data, [builder.add(builder.mul(top, pitch), builder.mul(left, index(step)))])

        def eight(pointer: Any) -> Any:
            loaded = builder.load(builder.bitcast(pointer, ir.VectorType(ir.IntType(8), 8).as_pointer()), align=1)
            return builder.uitofp(loaded, ir.VectorType(single, 8))

        def lanes(vector: Any, chosen: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(chosen))(chosen))

        def blend(near: Any, far: Any, place: Any, whole: Any) -> Any:
            share = builder.insert_element(near, builder.fsub(place, builder.sitofp(whole, single)), index(0))
            share = lanes(share, [0] * near.type.count)
            return builder.fadd(
                near, builder.fmul(share, builder.fsub(far, near), flags=["contract"]), flags=["contract"]
            )

        row = blend(eight(first), eight(builder.gep(first, [pitch])), arguments[2], top)
        colour = blend(lanes(row, [0, 1, 2, 3]), lanes(row, [step + k for k in range(4)]), arguments[1], left)
        return context.make_tuple(
            builder, signature.return_type, [builder.extract_element(colour, index(k)) for k in range(3)]
        )

    return types.UniTuple(types.float32, 3)(pixels, types.float32, types.float32, channels), generate
