// RUN: stepwell-opt %s -p simplify | filecheck %s

// CHECK-LABEL: @statistics_stay_per_row
// CHECK:       alu.add {{.*}} : tensor<8xf32>
// CHECK-NEXT:  alu.rsqrt {{.*}} : tensor<8xf32>
// CHECK-NEXT:  tensor.broadcast
// CHECK-NEXT:  alu.mul {{.*}} : tensor<8x64xf32>
func.func @statistics_stay_per_row(%x: tensor<8x64xf32>, %variance: tensor<8xf32>) -> tensor<8x64xf32> {
  %0 = tensor.reshape %variance : tensor<8x1xf32>
  %1 = tensor.broadcast %0 axes=[0, 1] : tensor<8x64xf32>
  %epsilon = alu.constant 1.0e-5 : tensor<8x64xf32>
  %2 = alu.add %1, %epsilon : tensor<8x64xf32>
  %3 = alu.rsqrt %2 : tensor<8x64xf32>
  %4 = alu.mul %x, %3 : tensor<8x64xf32>
  func.return %4 : tensor<8x64xf32>
}

// CHECK-LABEL: @an_outer_sum_stays_whole
// CHECK:       alu.add {{.*}} : tensor<4x4xf32>
func.func @an_outer_sum_stays_whole(%x: tensor<4xf32>) -> tensor<4x4xf32> {
  %0 = tensor.broadcast %x axes=[0] : tensor<4x4xf32>
  %1 = tensor.broadcast %x axes=[1] : tensor<4x4xf32>
  %2 = alu.add %0, %1 : tensor<4x4xf32>
  func.return %2 : tensor<4x4xf32>
}

// CHECK-LABEL: @only_equal_transposes_move_after
// CHECK-NEXT:  alu.mul
// CHECK-NEXT:  tensor.transpose
// CHECK-NEXT:  alu.add
func.func @only_equal_transposes_move_after(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = tensor.transpose %x perm=[1, 0] : tensor<4x4xf32>
  %1 = tensor.transpose %y perm=[1, 0] : tensor<4x4xf32>
  %2 = alu.mul %0, %1 : tensor<4x4xf32>
  %3 = alu.add %2, %x : tensor<4x4xf32>
  func.return %3 : tensor<4x4xf32>
}

// The inverse of the last divisor, 2^127, is not a normal number.
// CHECK-LABEL: @only_an_exact_inverse_is_multiplied_by
// CHECK-NEXT:  alu.constant -0.125
// CHECK-NEXT:  alu.mul
// CHECK:       alu.div
// CHECK:       alu.div
func.func @only_an_exact_inverse_is_multiplied_by(%x: tensor<f32>) -> tensor<f32> {
  %eight = alu.constant -8.0 : tensor<f32>
  %0 = alu.div %x, %eight : tensor<f32>
  %three = alu.constant 3.0 : tensor<f32>
  %1 = alu.div %0, %three : tensor<f32>
  %huge = alu.constant 1.7014118e+38 : tensor<f32>
  %2 = alu.div %1, %huge : tensor<f32>
  func.return %2 : tensor<f32>
}

// A square root differs at minus zero and minus infinity.
// CHECK-LABEL: @only_whole_powers_are_products
// CHECK-NEXT:  alu.mul
// CHECK-NEXT:  alu.mul
// CHECK-NEXT:  alu.constant 0.5
// CHECK-NEXT:  alu.pow
func.func @only_whole_powers_are_products(%x: tensor<f32>) -> tensor<f32> {
  %three = alu.constant 3.0 : tensor<f32>
  %0 = alu.pow %x, %three : tensor<f32>
  %half = alu.constant 0.5 : tensor<f32>
  %1 = alu.pow %0, %half : tensor<f32>
  func.return %1 : tensor<f32>
}

// CHECK-LABEL: @negations_are_absorbed
// CHECK-SAME:  (%[[X:\w+]]: tensor<f32>, %[[C:\w+]]: tensor<i1>)
// CHECK-NEXT:  %[[DIFFERENCE:\w+]] = alu.sub %[[X]], %[[X]]
// CHECK-NEXT:  alu.select %[[C]], %[[DIFFERENCE]], %[[X]]
// CHECK-NEXT:  return
func.func @negations_are_absorbed(%x: tensor<f32>, %c: tensor<i1>) -> tensor<f32> {
  %0 = alu.neg %x : tensor<f32>
  %1 = alu.neg %0 : tensor<f32>
  %2 = alu.add %x, %0 : tensor<f32>
  %3 = alu.not %c : tensor<i1>
  %4 = alu.select %3, %1, %2 : tensor<f32>
  func.return %4 : tensor<f32>
}

// CHECK-LABEL: @nan_and_signed_zeros_survive
// CHECK:       alu.mul
// CHECK-NEXT:  alu.add
// CHECK-NEXT:  alu.lt
// CHECK-NEXT:  alu.not
func.func @nan_and_signed_zeros_survive(%x: tensor<f32>) -> tensor<i1> {
  %zero = alu.constant 0.0 : tensor<f32>
  %0 = alu.mul %x, %zero : tensor<f32>
  %1 = alu.add %0, %zero : tensor<f32>
  %2 = alu.lt %1, %x : tensor<i1>
  %3 = alu.not %2 : tensor<i1>
  func.return %3 : tensor<i1>
}

// CHECK-LABEL: @only_a_lossless_conversion_is_skipped
// CHECK-SAME:  (%[[X:\w+]]: tensor<f32>)
// CHECK-NEXT:  alu.convert %[[X]] : tensor<bf16>
// CHECK-NEXT:  alu.convert {{.*}} : tensor<f32>
// CHECK-NEXT:  return
func.func @only_a_lossless_conversion_is_skipped(%x: tensor<f32>) -> tensor<f32> {
  %0 = alu.convert %x : tensor<f64>
  %1 = alu.convert %0 : tensor<bf16>
  %2 = alu.convert %1 : tensor<f32>
  func.return %2 : tensor<f32>
}

// CHECK-LABEL: @only_a_part_that_was_given_is_known
// CHECK-SAME:  %[[Y:\w+]]: tensor<f32>, %[[Z:\w+]]: tensor<complex<f32>>)
// CHECK-NEXT:  %[[REAL:\w+]] = alu.real %[[Z]]
// CHECK-NEXT:  return %[[Y]], %[[REAL]]
func.func @only_a_part_that_was_given_is_known(%x: tensor<f32>, %y: tensor<f32>, %z: tensor<complex<f32>>) -> (tensor<f32>, tensor<f32>) {
  %0 = alu.complex %x, %y : tensor<complex<f32>>
  %1 = alu.imag %0 : tensor<f32>
  %2 = alu.real %z : tensor<f32>
  func.return %1, %2 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @small_tables_are_folded
// CHECK-NEXT:  tensor.dense data="0x090401"
// CHECK-NEXT:  return
func.func @small_tables_are_folded() -> tensor<3xi8> {
  %0 = tensor.dense data="0x010203" : tensor<3xi8>
  %1 = alu.mul %0, %0 : tensor<3xi8>
  %2 = tensor.reverse %1 axes=[0] : tensor<3xi8>
  func.return %2 : tensor<3xi8>
}

// CHECK-LABEL: @large_tables_are_not_made
// CHECK:       tensor.concatenate
func.func @large_tables_are_not_made() -> tensor<5003xi8> {
  %0 = tensor.dense data="0x010203" : tensor<3xi8>
  %1 = alu.constant 0 : tensor<5000xi8>
  %2 = tensor.concatenate %0, %1 axis=0 : tensor<5003xi8>
  func.return %2 : tensor<5003xi8>
}

// CHECK-LABEL: @only_ops_that_commute_are_shared_when_swapped
// CHECK-NEXT:  %[[P:\w+]] = alu.mul
// CHECK-NEXT:  alu.div
// CHECK-NEXT:  alu.div
// CHECK-NEXT:  return %[[P]], %[[P]]
func.func @only_ops_that_commute_are_shared_when_swapped(%x: tensor<f32>, %y: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) {
  %0 = alu.mul %x, %y : tensor<f32>
  %1 = alu.mul %y, %x : tensor<f32>
  %2 = alu.div %x, %y : tensor<f32>
  %3 = alu.div %y, %x : tensor<f32>
  func.return %0, %1, %2, %3 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>
}
