// RUN: stepwell-opt %s -p 'expand-maths{target=wasm}' | filecheck %s --check-prefixes=CHECK,WASM
// RUN: stepwell-opt %s -p 'expand-maths{target=webgpu}' | filecheck %s --check-prefixes=CHECK,WGSL
// RUN: stepwell-opt %s -p 'expand-maths{target=cuda}' | filecheck %s --check-prefixes=CHECK,CUDA

// CHECK-LABEL: @exp_is_a_polynomial_unless_native
// WASM-NOT:    alu.exp
// WASM:        alu.fma
// WGSL-NOT:    alu.exp
// WGSL:        alu.fma
// CUDA:        alu.exp
// CHECK-NOT:   alu.exp
kernel.func @exp_is_a_polynomial_unless_native form=domain {
^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xf32>
  %y = alu.exp %x : !kernel.tile<8xf32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @relu_is_one_select
// CHECK:       %[[X:.*]] = kernel.load
// CHECK-NEXT:  %[[ZERO:.*]] = alu.constant 0.0
// WASM-NEXT:   %[[BELOW:.*]] = alu.le %[[X]], %[[ZERO]]
// WASM-NEXT:   alu.select %[[BELOW]], %[[ZERO]], %[[X]]
// CUDA-NEXT:   alu.max %[[X]], %[[ZERO]]
// WGSL-NEXT:   %[[BELOW:.*]] = alu.le %[[X]], %[[ZERO]]
// WGSL:        alu.constant 2139095040
// WGSL:        %[[ORDERED:.*]] = alu.and %[[BELOW]]
// WGSL:        alu.select %[[ORDERED]], %[[ZERO]], %[[X]]
// CHECK-NEXT:  kernel.store
kernel.func @relu_is_one_select form=domain {
^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xf32>
  %zero = alu.constant 0.0 : f32
  %y = alu.max %x, %zero : !kernel.tile<8xf32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @a_cancelling_sum_is_hidden_from_drivers
// CHECK:       %[[SUM:.*]] = alu.add
// WASM-NEXT:   alu.sub %[[SUM]]
// CUDA-NEXT:   alu.sub %[[SUM]]
// WGSL:        %[[BITS:.*]] = alu.min {{.*}} : !kernel.tile<8xui32>
// WGSL-NEXT:   %[[HIDDEN:.*]] = alu.bitcast %[[BITS]]
// WGSL-NEXT:   alu.sub %[[HIDDEN]]
kernel.func @a_cancelling_sum_is_hidden_from_drivers form=domain {
^bb0(%in: memref<16xf32>, %out: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %a = kernel.load %in[%i] : !kernel.tile<8xf32>
  %b = kernel.load %in[%i + 8] : !kernel.tile<8xf32>
  %sum = alu.add %a, %b : !kernel.tile<8xf32>
  %y = alu.sub %sum, %b : !kernel.tile<8xf32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @a_zero_factor_is_hidden_from_drivers
// CHECK:       %[[X:.*]] = kernel.load
// CHECK-NEXT:  %[[ZERO:.*]] = alu.constant 0.0
// WASM-NEXT:   alu.mul %[[X]], %[[ZERO]]
// CUDA-NEXT:   alu.mul %[[X]], %[[ZERO]]
// WGSL:        %[[HIDDEN:.*]] = alu.bitcast {{.*}} : !kernel.tile<8xf32>
// WGSL-NEXT:   alu.mul %[[X]], %[[HIDDEN]]
kernel.func @a_zero_factor_is_hidden_from_drivers form=domain {
^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xf32>
  %zero = alu.constant 0.0 : f32
  %y = alu.mul %x, %zero : !kernel.tile<8xf32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @ordinary_arithmetic_stays
// CHECK:       alu.add
// CHECK-NEXT:  alu.mul
// CHECK-NEXT:  alu.sub
// CHECK-NEXT:  kernel.store
kernel.func @ordinary_arithmetic_stays form=domain {
^bb0(%in: memref<16xf32>, %out: memref<8xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %a = kernel.load %in[%i] : !kernel.tile<8xf32>
  %b = kernel.load %in[%i + 8] : !kernel.tile<8xf32>
  %sum = alu.add %a, %b : !kernel.tile<8xf32>
  %square = alu.mul %a, %a : !kernel.tile<8xf32>
  %y = alu.sub %sum, %square : !kernel.tile<8xf32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @unknown_divisors_and_counts_are_guarded
// CHECK:       %[[X:.*]] = kernel.load
// CHECK:       %[[DIVISOR:.*]] = alu.select
// CHECK-NEXT:  alu.div %[[X]], %[[DIVISOR]]
// CHECK:       %[[COUNT:.*]] = alu.and
// CHECK-NEXT:  alu.shl %[[X]], %[[COUNT]]
// CHECK-NEXT:  alu.select
kernel.func @unknown_divisors_and_counts_are_guarded form=domain {
^bb0(%in: memref<16xi32>, %out: memref<8xi32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xi32>
  %n = kernel.load %in[%i + 8] : !kernel.tile<8xi32>
  %quotient = alu.div %x, %n : !kernel.tile<8xi32>
  %y = alu.shl %x, %quotient : !kernel.tile<8xi32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @constant_divisors_and_counts_need_no_guard
// CHECK-NOT:   alu.select
// CHECK:       alu.div
// CHECK-NOT:   alu.select
// CHECK:       alu.shl
// CHECK-NOT:   alu.select
// CHECK:       kernel.store
kernel.func @constant_divisors_and_counts_need_no_guard form=domain {
^bb0(%in: memref<8xi32>, %out: memref<8xi32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xi32>
  %seven = alu.constant 7 : i32
  %quotient = alu.div %x, %seven : !kernel.tile<8xi32>
  %y = alu.shl %quotient, %seven : !kernel.tile<8xi32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @conversions_saturate
// CHECK:       alu.convert
// WASM-NEXT:   kernel.store
// WGSL:        alu.constant 2147483647 : i32
// CUDA:        alu.constant 2147483647 : i32
kernel.func @conversions_saturate form=domain {
^bb0(%in: memref<8xf32>, %out: memref<8xi32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xf32>
  %y = alu.convert %x : !kernel.tile<8xi32>
  kernel.store %out[%i], %y
  kernel.end
}

// CHECK-LABEL: @a_result_keeps_its_shape_when_an_operand_drops_out
// WASM:        %[[NANS:.*]] = alu.constant nan : !kernel.tile<8xf32>
// WASM-NEXT:   kernel.reduce %[[NANS]]
kernel.func @a_result_keeps_its_shape_when_an_operand_drops_out form=domain {
^bb0(%in: memref<8xf32>, %out: memref<1xf32>):
  %i = kernel.iota : !kernel.tile<8xi32>
  %x = kernel.load %in[%i] : !kernel.tile<8xf32>
  %nan = alu.constant nan : f32
  %larger = alu.max %x, %nan : !kernel.tile<8xf32>
  %y = kernel.reduce %larger kind=add axes=[0] : !kernel.tile<1xf32>
  %first = alu.constant 0 : i32
  kernel.store %out[%first], %y
  kernel.end
}
