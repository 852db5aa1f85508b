"""Why a value goes through memory, and is not computed where it is used."""

from enum import Enum


class Reason(Enum):
    WHOLE = "It is a result, or a loop, a branch, a callback or a scatter needs all of it at once."
    SCATTER = "It is a scatter, whose elements are not known until every update is made."
    APART = "A scatter takes it, and overwrites the array that it is computed from."
    PIECE = "It is a piece of a product, whose other pieces go straight into scatters."
    FULL = "A kernel that uses it already has as many buffers or ops as a kernel may."
    SHARED = "It is a reduction or a contraction that several kernels use."
    MISFIT = "It is a reduction or a contraction whose axes do not fit the kernel that uses it."
    REPEATED = "It is a reduction or a contraction whose elements would be computed more than once."
    STREAM = "Attention's inner loop would compute it again at each step."
    FACTOR = "It is a factor of a contraction, which would compute each element many times."
    REPACKED = "It is a factor of a contraction, which reads it faster in this layout."
    COSTLY = "Its elements are used more than once, and cost more to compute again than to load."
