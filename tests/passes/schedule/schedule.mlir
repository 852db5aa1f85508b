// What kind of schedule each kernel gets. The sizes are the choosers' own business.
// RUN: stepwell-opt %s -p 'schedule{target=wasm}' | filecheck %s --check-prefixes CHECK,CPU
// RUN: stepwell-opt %s -p 'schedule{target=webgpu}' | filecheck %s --check-prefixes CHECK,GPU
// RUN: stepwell-opt %s -p 'schedule{target=cuda}' | filecheck %s --check-prefixes CHECK,GPU

// CHECK-LABEL: @a_map_takes_vectors_and_on_a_gpu_lanes
// CPU-NOT:     lane=
// GPU-SAME:    lane=
// CHECK-SAME:  vector=
// CHECK-NOT:   stages=
kernel.func @a_map_takes_vectors_and_on_a_gpu_lanes form=domain {
^bb0(%x: memref<1048576xf32>, %y: memref<1048576xf32>):
  %i = kernel.iota : !kernel.tile<1048576xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1048576xf32>
  %1 = alu.neg %0 : !kernel.tile<1048576xf32>
  kernel.store %y[%i], %1
  kernel.end
}

// CHECK-LABEL: @a_product_stages_its_operands
// CHECK-SAME:  instruction=outer
// CHECK-SAME:  stages=
kernel.func @a_product_stages_its_operands form=domain {
^bb0(%a: memref<1048576xf32>, %b: memref<1048576xf32>, %c: memref<1048576xf32>):
  %i = kernel.iota : !kernel.tile<1024x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x1024x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x1024xi32>
  %ik = kernel.index %i, %k -> (%i * 1024 + %k) : !kernel.tile<1024x1x1024xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 1024) : !kernel.tile<1x1024x1024xi32>
  %ij = kernel.index %i, %j -> (%i * 1024 + %j) : !kernel.tile<1024x1024x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<1024x1x1024xf32>
  %1 = kernel.load %b[%kj] : !kernel.tile<1x1024x1024xf32>
  %zero = alu.constant 0.0 : !kernel.tile<1024x1024x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] : !kernel.tile<1024x1024x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// CHECK-LABEL: @a_pinned_schedule_stays
// CHECK-SAME:  schedule={axes=[{serial=3}]}
kernel.func @a_pinned_schedule_stays form=domain schedule={axes=[{serial=3}]} {
^bb0(%x: memref<1048576xf32>, %y: memref<1048576xf32>):
  %i = kernel.iota : !kernel.tile<1048576xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<1048576xf32>
  %1 = alu.neg %0 : !kernel.tile<1048576xf32>
  kernel.store %y[%i], %1
  kernel.end
}
