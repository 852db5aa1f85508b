// RUN: stepwell-opt %s --split-input-file -p 'quad-factors{target=wasm arch=v8_vnni},dce' | filecheck %s
// RUN: stepwell-opt %s --split-input-file -p 'lower-to-wat{arch=v8_vnni}' -t wat | filecheck %s --check-prefix=WAT
// RUN: stepwell-opt %s --split-input-file -p 'lower-to-wat{arch=v8}' -t wat | filecheck %s --check-prefix=OTHERS

// OTHERS-NOT:  relaxed_dot

// CHECK-LABEL: @matching_bytes_need_no_sums
// CHECK:       alu.or {{.*}} : tensor<32x11xi32>
// CHECK:       alu.or {{.*}} : tensor<11x32xi32>
// CHECK:       %[[TOTAL:.*]] = tensor.dot_general {{.*}} precision=quads : tensor<32x32xi32>
// CHECK-NEXT:  func.return %[[TOTAL]]
// WAT:         i32x4.relaxed_dot_i8x16_i7x16_add_s
func.func @matching_bytes_need_no_sums(%a: tensor<32x41xui8>, %b: tensor<41x32xi8>) -> tensor<32x32xi32> {
  %0 = alu.convert %a : tensor<32x41xi32>
  %1 = alu.convert %b : tensor<41x32xi32>
  %2 = tensor.dot_general %0, %1 lhs_contract=[1] rhs_contract=[0] : tensor<32x32xi32>
  func.return %2 : tensor<32x32xi32>
}

// -----

// CHECK-LABEL: @a_zero_point_multiplies_the_sums_of_the_other_side
// CHECK:       tensor.dot_general {{.*}} precision=quads : tensor<48xi32>
// CHECK:       %[[TOTAL:.*]] = tensor.dot_general {{.*}} precision=quads : tensor<32x48xi32>
// CHECK:       %[[EXCESS:.*]] = alu.mul
// CHECK:       alu.sub %[[TOTAL]], %[[EXCESS]]
func.func @a_zero_point_multiplies_the_sums_of_the_other_side(%a: tensor<32x64xui8>, %zero: tensor<32xui8>, %b: tensor<64x48xi8>) -> tensor<32x48xi32> {
  %0 = alu.convert %a : tensor<32x64xi32>
  %1 = alu.convert %zero : tensor<32xi32>
  %2 = tensor.broadcast %1 axes=[0] : tensor<32x64xi32>
  %3 = alu.sub %0, %2 : tensor<32x64xi32>
  %4 = alu.convert %b : tensor<64x48xi32>
  %5 = tensor.dot_general %3, %4 lhs_contract=[1] rhs_contract=[0] : tensor<32x48xi32>
  func.return %5 : tensor<32x48xi32>
}

// -----

// CHECK-LABEL: @a_zero_point_must_be_the_same_in_every_term
// CHECK-NOT:   quads
// WAT:         i32x4.dot_i16x8_s
func.func @a_zero_point_must_be_the_same_in_every_term(%a: tensor<32x32xui8>, %zero: tensor<32xui8>) -> tensor<32x32xi32> {
  %0 = alu.convert %a : tensor<32x32xi32>
  %1 = alu.convert %zero : tensor<32xi32>
  %2 = tensor.broadcast %1 axes=[1] : tensor<32x32xi32>
  %3 = alu.sub %0, %2 : tensor<32x32xi32>
  %4 = tensor.dot_general %3, %0 lhs_contract=[1] rhs_contract=[0] : tensor<32x32xi32>
  func.return %4 : tensor<32x32xi32>
}
