"""Counter-based random numbers: each is a function of a key and a counter, so no state is shared.

A key has 32 bits. Products stay below 2⁶³, which makes the arithmetic the same on every device.
"""

from gpusel_kernels.compiler import Array, inlined, routine

KEY_MASK = (1 << 32) - 1


@inlined
def _mixed(value: int) -> int:
    value &= KEY_MASK
    value = ((value ^ (value >> 16)) * 0x21F0AAAD) & KEY_MASK
    value = ((value ^ (value >> 15)) * 0x735A2D97) & KEY_MASK
    return value ^ (value >> 15)


@inlined
def draw(key: int, counter: int) -> int:
    """32 random bits. They can serve as a key in turn: `draw(seed, job)` is the key of a job."""
    return _mixed(_mixed(key + 0x3C6EF372) + _mixed(counter + 0x9E3779B9))


@inlined
def uniform(key: int, counter: int) -> float:
    """A number strictly between 0 and 1."""
    return (draw(key, counter) + 0.5) / (KEY_MASK + 1)


@inlined
def below(key: int, counter: int, n: int) -> int:
    """A whole number from 0 to n − 1, for n < 2³¹."""
    return (draw(key, counter) * n) >> 32


@routine
def deal(deck: Array, first: int, last: int, n: int, key: int) -> None:
    """Make deck[first:last] a random sample of deck[first:n], in random order. One lane does this."""
    for i in range(first, last):
        other = i + below(key, i, n - i)
        deck[i], deck[other] = deck[other], deck[i]
