// RUN: stepwell-opt %s -p 'tile{target=cuda},distribute{target=cuda}' > %t
// RUN: filecheck %s < %t
// RUN: not grep kernel.tile %t

// CHECK-LABEL:   @a_thread_holds_a_vector_for_each_register form=thread
// CHECK:         kernel.thread_id
// CHECK-COUNT-2: alu.neg %{{.*}} : vector<4xf32>
// CHECK-NOT:     alu.neg
kernel.func @a_thread_holds_a_vector_for_each_register form=domain schedule={axes=[{register=2 lane=32 vector=4}]} {
^bb0(%x: memref<1024xf32>, %y: memref<1024xf32>):
  %i = kernel.iota : !kernel.tile<1024xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1024xf32>
  %1 = alu.neg %0 : !kernel.tile<1024xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @without_a_vector_factor_it_holds_scalars form=thread
// CHECK-NOT:   vector<
// CHECK:       kernel.end
kernel.func @without_a_vector_factor_it_holds_scalars form=domain schedule={axes=[{lane=32}]} {
^bb0(%x: memref<1024xf32>, %y: memref<1024xf32>):
  %i = kernel.iota : !kernel.tile<1024xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1024xf32>
  %1 = alu.neg %0 : !kernel.tile<1024xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @one_thread_reduces_alone
// CHECK-NOT:   kernel.{{shuffle|shared|barrier}}
// CHECK:       kernel.end
kernel.func @one_thread_reduces_alone form=domain schedule={axes=[{lane=8}, {}]} {
^bb0(%x: memref<2048xf32>, %y: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8x1xi32>
  %j = kernel.iota : !kernel.tile<1x256xi32>
  %at = kernel.index %i, %j -> (%i * 256 + %j) : !kernel.tile<8x256xi32>
  %0 = kernel.load %x[%at] : !kernel.tile<8x256xf32>
  %1 = kernel.reduce %0 kind=add axes=[1] : !kernel.tile<8x1xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL:   @lanes_reduce_by_shuffles
// CHECK-NOT:     kernel.shared
// CHECK-COUNT-5: kernel.shuffle
// CHECK-NOT:     kernel.{{shuffle|barrier}}
// CHECK:         kernel.store {{.*}} if
kernel.func @lanes_reduce_by_shuffles form=domain schedule={axes=[{}, {lane=32}]} {
^bb0(%x: memref<2048xf32>, %y: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8x1xi32>
  %j = kernel.iota : !kernel.tile<1x256xi32>
  %at = kernel.index %i, %j -> (%i * 256 + %j) : !kernel.tile<8x256xi32>
  %0 = kernel.load %x[%at] : !kernel.tile<8x256xf32>
  %1 = kernel.reduce %0 kind=add axes=[1] : !kernel.tile<8x1xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @subgroups_reduce_through_shared_memory
// CHECK:       %[[PARTS:.*]] = kernel.shared
// CHECK:       kernel.store %[[PARTS]]
// CHECK:       kernel.barrier
// CHECK:       kernel.load %[[PARTS]]
kernel.func @subgroups_reduce_through_shared_memory form=domain schedule={axes=[{}, {subgroup=4 lane=32}]} {
^bb0(%x: memref<2048xf32>, %y: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8x1xi32>
  %j = kernel.iota : !kernel.tile<1x256xi32>
  %at = kernel.index %i, %j -> (%i * 256 + %j) : !kernel.tile<8x256xi32>
  %0 = kernel.load %x[%at] : !kernel.tile<8x256xf32>
  %1 = kernel.reduce %0 kind=add axes=[1] : !kernel.tile<8x1xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL:   @an_outer_product_is_an_fma_for_each_pair_of_registers
// CHECK:         scf.for
// CHECK-COUNT-8: alu.fma
// CHECK-NOT:     alu.fma
kernel.func @an_outer_product_is_an_fma_for_each_pair_of_registers form=domain schedule={axes=[{register=2 lane=4}, {register=4 lane=8}, {}] instruction=outer} {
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
