// RUN: stepwell-opt %s -p 'expand-types{target=wasm}' | filecheck %s

// CHECK-LABEL: @sums_are_truncated_by_the_store
// CHECK:       %[[X:.*]] = kernel.load {{.*}} : !kernel.tile<8xi32>
// CHECK-NEXT:  %[[SUM:.*]] = alu.add %[[X]], %[[X]]
// CHECK-NEXT:  %[[PRODUCT:.*]] = alu.mul %[[SUM]], %[[X]]
// CHECK-NEXT:  kernel.store {{.*}}, %[[PRODUCT]]
kernel.func @sums_are_truncated_by_the_store form=domain {
^bb0(%in: memref<8xi8>, %out: memref<8xi8>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xi8>
  %sum = alu.add %x, %x : !kernel.tile<8xi8>
  %product = alu.mul %sum, %x : !kernel.tile<8xi8>
  kernel.store %out[%i], %product
  kernel.end
}

// CHECK-LABEL: @a_sum_wraps_once_before_it_is_compared
// CHECK:       %[[X:.*]] = kernel.load {{.*}} : !kernel.tile<8xui32>
// CHECK-NEXT:  %[[SUM:.*]] = alu.add
// CHECK-NEXT:  %[[MASK:.*]] = alu.constant 255
// CHECK-NEXT:  %[[WRAPPED:.*]] = alu.and %[[SUM]], %[[MASK]]
// CHECK-NEXT:  %[[LARGER:.*]] = alu.max %[[WRAPPED]], %[[X]]
// CHECK-NEXT:  alu.div %[[LARGER]], %[[WRAPPED]]
kernel.func @a_sum_wraps_once_before_it_is_compared form=domain {
^bb0(%in: memref<8xui8>, %out: memref<8xui8>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xui8>
  %sum = alu.add %x, %x : !kernel.tile<8xui8>
  %larger = alu.max %sum, %x : !kernel.tile<8xui8>
  %ratio = alu.div %larger, %sum : !kernel.tile<8xui8>
  kernel.store %out[%i], %ratio
  kernel.end
}

// CHECK-LABEL: @exact_bf16_is_only_shifted
// CHECK:       kernel.load {{.*}} : !kernel.tile<8xui32>
// CHECK-NEXT:  alu.constant 16
// CHECK-NEXT:  alu.shl
// CHECK-NEXT:  alu.bitcast {{.*}} : !kernel.tile<8xf32>
// CHECK-NEXT:  alu.neg
// CHECK-NEXT:  alu.max
// CHECK-NEXT:  alu.bitcast
// CHECK-NEXT:  alu.shr
// CHECK-NEXT:  kernel.store
kernel.func @exact_bf16_is_only_shifted form=domain {
^bb0(%in: memref<8xui16>, %out: memref<8xui16>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %bits = kernel.load %in[%i] : !kernel.tile<8xui16>
  %x = alu.bitcast %bits : !kernel.tile<8xbf16>
  %negated = alu.neg %x : !kernel.tile<8xbf16>
  %y = alu.max %x, %negated : !kernel.tile<8xbf16>
  %stored = alu.bitcast %y : !kernel.tile<8xui16>
  kernel.store %out[%i], %stored
  kernel.end
}

// CHECK-LABEL: @each_bf16_result_is_rounded_once
// CHECK:       alu.mul {{.*}} : !kernel.tile<8xf32>
// CHECK:       alu.select
// CHECK-NOT:   alu.select
// CHECK:       alu.sub {{.*}} : !kernel.tile<8xf32>
// CHECK:       %[[CARRIED:.*]] = alu.select
// CHECK-NEXT:  %[[BITS:.*]] = alu.shr %[[CARRIED]]
// CHECK-NEXT:  kernel.store {{.*}}, %[[BITS]]
kernel.func @each_bf16_result_is_rounded_once form=domain {
^bb0(%in: memref<8xui16>, %out: memref<8xui16>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %bits = kernel.load %in[%i] : !kernel.tile<8xui16>
  %x = alu.bitcast %bits : !kernel.tile<8xbf16>
  %square = alu.mul %x, %x : !kernel.tile<8xbf16>
  %y = alu.sub %square, %x : !kernel.tile<8xbf16>
  %stored = alu.bitcast %y : !kernel.tile<8xui16>
  kernel.store %out[%i], %stored
  kernel.end
}

// CHECK-LABEL: @contractions_record_the_format_of_their_factors
// CHECK:       kernel.contract {{.*}} precision=bf16
// CHECK:       kernel.contract {{.*}} precision=f16
// CHECK:       kernel.contract
// CHECK-NOT:   precision
// CHECK:       kernel.end
kernel.func @contractions_record_the_format_of_their_factors form=domain {
^bb0(%in: memref<8xui16>, %out: memref<1xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %bits = kernel.load %in[%i] : !kernel.tile<8xui16>
  %brain = alu.bitcast %bits : !kernel.tile<8xbf16>
  %half = alu.bitcast %bits : !kernel.tile<8xf16>
  %single = alu.convert %bits : !kernel.tile<8xf32>
  %zero = alu.constant 0.0 : !kernel.tile<1xf32>
  %a = kernel.contract %brain, %brain, %zero axes=[0] : !kernel.tile<1xf32>
  %b = kernel.contract %half, %half, %a axes=[0] : !kernel.tile<1xf32>
  %c = kernel.contract %single, %single, %b axes=[0] : !kernel.tile<1xf32>
  %first = alu.constant 0 : i32
  kernel.store %out[%first], %c
  kernel.end
}
