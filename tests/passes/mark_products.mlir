// RUN: stepwell-opt %s -p 'mark-products{target=cuda}' | filecheck %s

// CHECK-LABEL: @left_side_transposed
// CHECK-SAME:  {argument=0 format=f32 offset=0 batch_stride=0 row_stride=1 column_stride=16}
// CHECK-SAME:  {argument=1 format=f32 offset=0 batch_stride=0 row_stride=32 column_stride=1}
// CHECK-SAME:  {argument=2 format=f32 offset=0 batch_stride=0 row_stride=32 column_stride=1}
// CHECK-SAME:  rows=16 columns=32 depth=8 precision=tf32
kernel.func @left_side_transposed form=domain {
^bb0(%a: memref<128xf32>, %b: memref<256xf32>, %c: memref<512xf32>):
  %i = kernel.iota : !kernel.tile<16x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x32x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x8xi32>
  %ik = kernel.index %i, %k -> (%i + %k * 16) : !kernel.tile<16x1x8xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 32) : !kernel.tile<1x32x8xi32>
  %ij = kernel.index %i, %j -> (%i * 32 + %j) : !kernel.tile<16x32x1xi32>
  %x = kernel.load %a[%ik] : !kernel.tile<16x1x8xf32>
  %y = kernel.load %b[%kj] : !kernel.tile<1x32x8xf32>
  %zero = alu.constant 0.0 : !kernel.tile<16x32x1xf32>
  %sum = kernel.contract %x, %y, %zero axes=[2] precision=tf32 : !kernel.tile<16x32x1xf32>
  kernel.store %c[%ij], %sum
  kernel.end
}

// CHECK: @rows_that_overlap form=domain {
kernel.func @rows_that_overlap form=domain {
^bb0(%a: memref<38xf32>, %b: memref<256xf32>, %c: memref<512xf32>):
  %i = kernel.iota : !kernel.tile<16x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x32x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x8xi32>
  %ik = kernel.index %i, %k -> (%i * 2 + %k) : !kernel.tile<16x1x8xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 32) : !kernel.tile<1x32x8xi32>
  %ij = kernel.index %i, %j -> (%i * 32 + %j) : !kernel.tile<16x32x1xi32>
  %x = kernel.load %a[%ik] : !kernel.tile<16x1x8xf32>
  %y = kernel.load %b[%kj] : !kernel.tile<1x32x8xf32>
  %zero = alu.constant 0.0 : !kernel.tile<16x32x1xf32>
  %sum = kernel.contract %x, %y, %zero axes=[2] : !kernel.tile<16x32x1xf32>
  kernel.store %c[%ij], %sum
  kernel.end
}
