// RUN: stepwell-opt %s -p 'lower-to-wat{arch=v8}' | filecheck %s

// A row's scale is loaded once for all the columns, but is a vector only after each tile's sums.
// CHECK-LABEL: kernel.func
// CHECK:       %[[SCALE:.*]] = kernel.load %{{.*}} : f32
// CHECK-NOT:   kernel.broadcast %[[SCALE]] :
// CHECK:       alu.fma
// CHECK:       scf.yield
// CHECK:       %[[LANES:.*]] = kernel.broadcast %[[SCALE]] :
// CHECK-NEXT:  alu.mul %{{.*}}, %[[LANES]]
func.func @main(%a: tensor<12x64xf32>, %b: tensor<64x32xf32>, %scales: tensor<12xf32>) -> tensor<12x32xf32> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] : tensor<12x32xf32>
  %1 = tensor.broadcast %scales axes=[0] : tensor<12x32xf32>
  %2 = alu.mul %0, %1 : tensor<12x32xf32>
  func.return %2 : tensor<12x32xf32>
}
