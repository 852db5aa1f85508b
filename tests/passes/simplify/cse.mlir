// RUN: stepwell-opt %s -p cse | filecheck %s

// CHECK-LABEL: @equal_ops_are_shared
// CHECK-NEXT:  %[[E:\w+]] = alu.exp
// CHECK-NEXT:  return %[[E]], %[[E]]
func.func @equal_ops_are_shared(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %0 = alu.exp %x : tensor<f32>
  %1 = alu.exp %x : tensor<f32>
  func.return %0, %1 : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: @zeros_and_effects_stay_apart
// CHECK-NEXT:  alu.constant 0.0
// CHECK-NEXT:  alu.constant -0.0
// CHECK-NEXT:  tensor.callback
// CHECK-NEXT:  tensor.callback
func.func @zeros_and_effects_stay_apart() -> (tensor<f32>, tensor<f32>) {
  %0 = alu.constant 0.0 : tensor<f32>
  %1 = alu.constant -0.0 : tensor<f32>
  tensor.callback callee=tick
  tensor.callback callee=tick
  func.return %0, %1 : tensor<f32>, tensor<f32>
}
