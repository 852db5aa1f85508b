"""A plain product as a call of cuBLASLt, on a stream or as a node of a graph."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from nvmath import CudaDataType
from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from stepwell.backends.cuda.driver import call, cu
from stepwell.backends.gpu.pool import Block, size_class
from stepwell.dialects.kernel.product import ELEMENTS, Matrix, PlainProduct

if TYPE_CHECKING:
    from stepwell.backends.cuda.runtime import CudaDevice

WORKSPACE_BYTES = 32 << 20
"""What NVIDIA recommends for Hopper. All calls share it, since they run one after another."""

Error = lt.cuBLASLtError

_TYPES = {
    "f32": CudaDataType.CUDA_R_32F,
    "f16": CudaDataType.CUDA_R_16F,
    "bf16": CudaDataType.CUDA_R_16BF,
}
_COARSE = {
    "tf32": cublas.ComputeType.COMPUTE_32F_FAST_TF32,
    "bf16": cublas.ComputeType.COMPUTE_32F_FAST_16BF,
}
"""For factors of f32 whose precision lets them be rounded. Sums are of f32 in any case."""
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


class Library:
    """cuBLASLt on one device. Making it raises `RuntimeError` if the library cannot be loaded."""

    def __init__(self, device: CudaDevice) -> None:
        try:
            self.device, self.handle, self.version = device, lt.create(), lt.get_version()
        except Error as error:
            raise RuntimeError(str(error)) from error
        # Other threads may record events on the device's stream, which must not be captured.
        self.recorder = call(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING)

    @cached_property
    def workspace(self) -> Block:
        return self.device.pool.take([size_class(WORKSPACE_BYTES)])[0]


class Matmul:
    """A `Routine` with the library's first choice of algorithm. Raises `Error` if it has none."""

    def __init__(self, library: Library, product: PlainProduct) -> None:
        self.library, self.workspace = library, library.workspace
        # The library's matrices run down their columns, and its result cannot be transposed.
        product = product if product.matrices[2].row_stride == 1 else product.transposed
        self.matrices = left, right, result = product.matrices
        rows, columns, depth = product.rows, product.columns, product.depth
        shapes = (rows, depth), (depth, columns), (rows, columns)
        self.layouts = [
            _layout(matrix, product.batch, *shape)
            for matrix, shape in zip(self.matrices, shapes, strict=True)
        ]
        exact = cublas.ComputeType.COMPUTE_32F
        compute = _COARSE.get(product.precision, exact) if left.format == "f32" else exact
        self.operation = lt.matmul_desc_create(compute, CudaDataType.CUDA_R_32F)
        for key, side in (("TRANSA", left), ("TRANSB", right)):
            way = cublas.Operation.N if side.row_stride == 1 else cublas.Operation.T
            _set("matmul_desc", self.operation, lt.MatmulDescAttribute[key], way)
        self.choice = self._choose(dict(A=left, B=right, C=result, D=result))

    def _choose(self, operands: dict[str, Matrix]) -> Any:
        wishes = {
            "MAX_WORKSPACE_BYTES": WORKSPACE_BYTES,
            # The other schemes round the parts of a split sum to the result's type.
            "REDUCTION_SCHEME_MASK": lt.ReductionScheme.COMPUTE_TYPE,
        }
        for name, matrix in operands.items():
            distances = (_bytes(matrix, n) for n in (matrix.offset, matrix.batch_stride))
            least = self.library.device.sharing.ALIGNMENT
            wishes[f"MIN_ALIGNMENT_{name}_BYTES"] = math.gcd(least, *distances)
        choice, count = lt.MatmulHeuristicResult(1), np.zeros(1, np.int32)
        preference, layouts = lt.matmul_preference_create(), [*self.layouts, self.layouts[2]]
        try:
            for key, wish in wishes.items():
                _set("matmul_preference", preference, lt.MatmulPreferenceAttribute[key], wish)
            problem = self.library.handle, self.operation, *layouts
            lt.matmul_algo_get_heuristic(*problem, preference, 1, choice.ptr, count.ctypes.data)
        finally:
            lt.matmul_preference_destroy(preference)
        if not count[0] or choice.state:
            raise Error(cublas.Status.NOT_SUPPORTED)
        return choice

    def __call__(self, name: str, addresses: NDArray[np.int64]) -> _Node:
        return _Node(name, partial(self.run, addresses), self.library.recorder)

    def run(self, addresses: NDArray[np.int64], stream: Any) -> None:
        left, right, result = (
            (int(addresses[matrix.argument]) + _bytes(matrix, matrix.offset), layout)
            for matrix, layout in zip(self.matrices, self.layouts, strict=True)
        )
        lt.matmul(
            self.library.handle,
            self.operation,
            *(_ONE.ctypes.data, *left, *right),
            *(_ZERO.ctypes.data, *result),  # With a factor of zero, this term is not read.
            *result,
            self.choice.ptr,  # The algorithm is its first member.
            self.workspace.handle,
            WORKSPACE_BYTES,
            int(stream),
        )


class _Node:
    """The library does not tell what it launches, so a graph gets a recording of the call."""

    def __init__(self, name: str, issue: Callable[[Any], None], recorder: Any) -> None:
        self.name, self.issue, self._recorder = name, issue, recorder

    def add_to(self, graph: Any) -> Any:
        with self._recording() as child:
            return call(cu.cuGraphAddChildGraphNode, graph, [], 0, child)

    def patch(self, executable: Any, node: Any) -> None:
        with self._recording() as child:
            call(cu.cuGraphExecChildGraphNodeSetParams, executable, node, child)

    @contextmanager
    def _recording(self) -> Iterator[Any]:
        """A graph of the call at the present addresses. The driver copies what it needs of it."""
        mode = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        call(cu.cuStreamBeginCapture, self._recorder, mode)
        try:
            self.issue(self._recorder)
        finally:
            child = call(cu.cuStreamEndCapture, self._recorder)
        try:
            yield child
        finally:
            call(cu.cuGraphDestroy, child)


def _bytes(matrix: Matrix, elements: int) -> int:
    return elements * ELEMENTS[matrix.format].itemsize


def _layout(matrix: Matrix, batch: int, rows: int, columns: int) -> int:
    """How a matrix lies in memory: as itself, or as its transpose if it runs along its rows."""
    if matrix.row_stride != 1:
        matrix, rows, columns = matrix.transposed, columns, rows
    type, keys = _TYPES[matrix.format], lt.MatrixLayoutAttribute
    layout: int = lt.matrix_layout_create(type, rows, columns, matrix.column_stride)
    _set("matrix_layout", layout, keys.BATCH_COUNT, batch)
    _set("matrix_layout", layout, keys.STRIDED_BATCH_OFFSET, matrix.batch_stride)
    return layout


def _set(kind: str, descriptor: int, key: int, value: int) -> None:
    data = np.array(value, getattr(lt, f"get_{kind}_attribute_dtype")(key))
    getattr(lt, f"{kind}_set_attribute")(descriptor, key, data.ctypes.data, data.nbytes)
