// RUN: stepwell-opt %s -p 'tile{target=cuda}' | filecheck %s

// CHECK-LABEL: @whole_tiles_need_no_mask form=tile grid=8 threads=32
// CHECK-NOT:   scf.for
// CHECK:       kernel.load %{{[0-9]+}}[%{{[0-9]+}}] : !kernel.tile<128xf32>
// CHECK:       kernel.store %{{[0-9]+}}[%{{[0-9]+}}], %{{[0-9]+}} layouts=({{.+}}t32 by 1, v4{{.+}})
kernel.func @whole_tiles_need_no_mask form=domain schedule={axes=[{lane=32 vector=4}]} {
^bb0(%x: memref<1024xf32>, %y: memref<1024xf32>):
  %i = kernel.iota : !kernel.tile<1024xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1024xf32>
  %1 = alu.neg %0 : !kernel.tile<1024xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @a_partial_tile_is_masked form=tile grid=32 threads=32
// CHECK:       %[[INSIDE:.*]] = kernel.nonnegative
// CHECK:       kernel.store {{.*}} if %[[INSIDE]]
kernel.func @a_partial_tile_is_masked form=domain schedule={axes=[{lane=32}]} {
^bb0(%x: memref<1000xf32>, %y: memref<1000xf32>):
  %i = kernel.iota : !kernel.tile<1000xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1000xf32>
  %1 = alu.neg %0 : !kernel.tile<1000xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @serial_tiles_make_a_loop form=tile grid=4 threads=32
// CHECK:       scf.for
// CHECK:       kernel.store
kernel.func @serial_tiles_make_a_loop form=domain schedule={axes=[{serial=8 lane=32}]} {
^bb0(%x: memref<1024xf32>, %y: memref<1024xf32>):
  %i = kernel.iota : !kernel.tile<1024xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1024xf32>
  %1 = alu.neg %0 : !kernel.tile<1024xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @a_reduced_axis_is_a_loop_and_never_the_grid form=tile grid=8 threads=32
// CHECK:       %[[PARTIAL:.*]] = scf.for {{.*}} -> (!kernel.tile<1x32xf32>)
// CHECK-NOT:   kernel.reduce
// CHECK:       scf.yield
// CHECK:       kernel.reduce %[[PARTIAL]] kind=add axes=[1]
kernel.func @a_reduced_axis_is_a_loop_and_never_the_grid form=domain schedule={axes=[{}, {lane=32}]} {
^bb0(%x: memref<2048xf32>, %y: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8x1xi32>
  %j = kernel.iota : !kernel.tile<1x256xi32>
  %at = kernel.index %i, %j -> (%i * 256 + %j) : !kernel.tile<8x256xi32>
  %0 = kernel.load %x[%at] : !kernel.tile<8x256xf32>
  %1 = kernel.reduce %0 kind=add axes=[1] : !kernel.tile<8x1xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @a_staged_operand_goes_through_shared_memory
// CHECK:       %[[PANEL:.*]] = kernel.shared
// CHECK:       kernel.store %[[PANEL]]
// CHECK:       kernel.barrier
// CHECK:       %[[ROWS:.*]] = kernel.load %[[PANEL]]
// CHECK:       kernel.contract %[[ROWS]], {{.*}} instruction=outer
kernel.func @a_staged_operand_goes_through_shared_memory form=domain schedule={axes=[{lane=4}, {lane=8}, {unroll=8}] instruction=outer stages=[{value=6 copy=[{lane=4}, {}, {lane=8}] order=[2, 0]}]} {
^bb0(%a: memref<4096xf32>, %b: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %b[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// CHECK-LABEL: @other_operands_do_not
// CHECK-NOT:   kernel.shared
// CHECK-NOT:   kernel.barrier
// CHECK:       kernel.end
kernel.func @other_operands_do_not form=domain schedule={axes=[{lane=4}, {lane=8}, {}] instruction=outer} {
^bb0(%a: memref<4096xf32>, %b: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %b[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}
