// RUN: stepwell-opt %s --split-input-file -p 'pair-factors{target=wasm}' | filecheck %s
// RUN: stepwell-opt %s --split-input-file -p lower-to-wat -t wat | filecheck %s --check-prefix=WAT

// CHECK-LABEL: @bytes_are_paired
// CHECK:       alu.or {{.*}} : tensor<32x21xi32>
// CHECK:       alu.or {{.*}} : tensor<21x32xi32>
// CHECK:       tensor.dot_general {{.*}} precision=pairs
// WAT:         i32x4.dot_i16x8_s
func.func @bytes_are_paired(%a: tensor<32x41xui8>, %b: tensor<41x32xi8>) -> tensor<32x32xi32> {
  %0 = alu.convert %a : tensor<32x41xi32>
  %1 = alu.convert %b : tensor<41x32xi32>
  %zero = alu.constant 128 : tensor<32x41xi32>
  %2 = alu.sub %0, %zero : tensor<32x41xi32>
  %3 = tensor.dot_general %2, %1 lhs_contract=[1] rhs_contract=[0] : tensor<32x32xi32>
  func.return %3 : tensor<32x32xi32>
}

// -----

// CHECK-LABEL: @unsigned_halves_do_not_fit
// CHECK-NOT:   pairs
func.func @unsigned_halves_do_not_fit(%a: tensor<32x32xui16>) -> tensor<32x32xi32> {
  %0 = alu.convert %a : tensor<32x32xi32>
  %1 = tensor.dot_general %0, %0 lhs_contract=[1] rhs_contract=[0] : tensor<32x32xi32>
  func.return %1 : tensor<32x32xi32>
}

// -----

// CHECK-LABEL: @a_shared_factor_is_paired_once
// CHECK:       %[[WORDS:.*]] = alu.or {{.*}} : tensor<32x16xi32>
// CHECK:       tensor.dot_general %[[WORDS]], {{.*}} precision=pairs
// CHECK:       tensor.dot_general %[[WORDS]], {{.*}} precision=pairs
func.func @a_shared_factor_is_paired_once(%a: tensor<32x32xi16>, %b: tensor<32x48xi16>) -> (tensor<32x32xi32>, tensor<32x48xi32>) {
  %0 = alu.convert %a : tensor<32x32xi32>
  %1 = alu.convert %b : tensor<32x48xi32>
  %2 = tensor.dot_general %0, %0 lhs_contract=[1] rhs_contract=[0] : tensor<32x32xi32>
  %3 = tensor.dot_general %0, %1 lhs_contract=[1] rhs_contract=[0] : tensor<32x48xi32>
  func.return %2, %3 : tensor<32x32xi32>, tensor<32x48xi32>
}
