"""Integer helpers for the kernels."""

from .viper_compat import const, micropython, native, ptr8, ptr32

_MAX_UNSCALED_SUM = const(1 << 22)  # 255 times any smaller value fits in 31 bits


@micropython.viper
def _compute_small_ratio(part: int, rest: int) -> int:
    return 255 * part // (part + rest + 1)


@native
@micropython.viper
def _compute_large_ratio(part: int, rest: int) -> int:
    while part + rest >= _MAX_UNSCALED_SUM:
        part >>= 4
        rest >>= 4
    return int(_compute_small_ratio(part, rest))


@native
@micropython.viper
def compute_ratio_u8(part: int, rest: int) -> int:
    """Return 255 * part / (part + rest) for magnitudes up to 2**30: 127 if they are equal.

    Nearly every model feature is such a ratio, which makes it independent of gain.
    """
    return (
        int(_compute_small_ratio(part, rest))
        if part + rest < _MAX_UNSCALED_SUM
        else int(_compute_large_ratio(part, rest))
    )


@native
@micropython.viper
def clamp(value: int, low: int, high: int) -> int:
    """Limit `value` to the range `low` to `high`, inclusive."""
    return low if value < low else high if value > high else value


@native
@micropython.viper
def abs_diff(a: int, b: int) -> int:
    return a - b if a > b else b - a


@native
@micropython.viper
def update_ema(mean: int, value: int, shift: int) -> int:
    """Return the EMA `mean` after `value`, with a weight of 2**-shift, rounded."""
    return mean + ((value - mean + (1 << shift >> 1)) >> shift)


@micropython.viper
def get_ema_shift(count: int) -> int:
    """Return the shift for an EMA that has had `count` values: 0 at first, rising to 4."""
    return 4 if count > 12 else 3 if count > 6 else 2 if count > 2 else int(count > 0)


@native
@micropython.viper
def isqrt(value: int) -> int:
    """Return the integer square root of `value`, which is below 2**30."""
    result = 0
    for bit in range(15):
        candidate = result | (0x4000 >> bit)
        result = candidate if candidate * candidate <= value else result
    return result


@native
@micropython.viper
def copy_bytes(source: ptr8, source_offset: int, target: ptr8, target_offset: int, count: int):
    for i in range(count):
        target[target_offset + i] = source[source_offset + i]


@native
@micropython.viper
def compute_dot_product(values: ptr32, a: int, b: int, count: int) -> int:
    """Return the dot product of the `count` items of `values` from indices `a` and `b`."""
    total = 0
    lag = b - a
    for a in range(a, a + count):  # noqa: B020 - viper keeps this parameter in a register
        total += values[a] * values[a + lag]
    return total


@native
@micropython.viper
def compute_squared_distance(values: ptr32, a: int, b: int, count: int) -> int:
    """Return the squared distance between `count` items of `values` from indices `a` and `b`."""
    total = 0
    lag = b - a
    for a in range(a, a + count):  # noqa: B020 - viper keeps this parameter in a register
        difference = values[a] - values[a + lag]
        total += difference * difference
    return total


@native
@micropython.viper
def select_kth(values: ptr32, count: int, rank: int) -> int:
    """Return the item of zero-based `rank` among the first `count` `values`, all in 0 to 2**29."""
    best = 0
    upper_bound = 1 << 29
    for i in range(count):
        value = values[i]
        if value > best and value < upper_bound:
            smaller_count = 0
            for j in range(count):
                smaller_count += int(values[j] < value)
            if smaller_count <= rank:
                best = value
            else:
                upper_bound = value
    return best
