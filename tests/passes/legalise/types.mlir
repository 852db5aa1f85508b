// RUN: stepwell-opt %s -p 'legalise-types{target=wasm}' | filecheck %s --check-prefixes=CHECK,NATIVE
// RUN: stepwell-opt %s -p 'legalise-types{target=webgpu}' | filecheck %s --check-prefixes=CHECK,WORDS

// CHECK-LABEL: @complex_numbers_are_always_pairs
// CHECK-SAME:  tensor<3x2xf32>) -> tensor<3x2xf32>
// CHECK:       alu.neg {{.*}} : tensor<3xf32>
// CHECK:       tensor.concatenate {{.*}} axis=1
func.func @complex_numbers_are_always_pairs(%z: tensor<3xcomplex<f32>>) -> tensor<3xcomplex<f32>> {
  %0 = alu.conj %z : tensor<3xcomplex<f32>>
  func.return %0 : tensor<3xcomplex<f32>>
}

// CHECK-LABEL: @integers_are_pairs_where_they_must_be
// NATIVE-NEXT: alu.add {{.*}} : tensor<3xi64>
// WORDS-SAME:  tensor<3x2xui32>) -> tensor<3x2xui32>
// WORDS:       %[[LOW:\w+]] = alu.add {{.*}} : tensor<3xui32>
// WORDS:       alu.lt %[[LOW]]
func.func @integers_are_pairs_where_they_must_be(%x: tensor<3xi64>) -> tensor<3xi64> {
  %0 = alu.add %x, %x : tensor<3xi64>
  func.return %0 : tensor<3xi64>
}

// CHECK-LABEL: @loops_carry_both_halves
// CHECK:       tensor.for {{.*}} count=3 consts=2 : tensor<f32>, tensor<f32> {
func.func @loops_carry_both_halves(%z: tensor<complex<f32>>) -> tensor<complex<f32>> {
  %0 = tensor.for %z, %z count=3 consts=1 : tensor<complex<f32>> {
  ^bb0(%step: i32, %w: tensor<complex<f32>>, %c: tensor<complex<f32>>):
    %1 = alu.mul %c, %w : tensor<complex<f32>>
    tensor.yield %1
  }
  func.return %0 : tensor<complex<f32>>
}
