// RUN: stepwell-opt %s -p inline --split-input-file --verify-diagnostics | filecheck %s

// CHECK-NOT:   @square
// CHECK-LABEL: @calls
// CHECK-SAME:  ([[X:%\w+]]:
// CHECK-NEXT:  [[Y:%\w+]] = alu.mul [[X]], [[X]]
// CHECK-NEXT:  [[Z:%\w+]] = alu.mul [[Y]], [[Y]]
// CHECK-NEXT:  func.return [[Z]]
func.func private @square(%x: tensor<f32>) -> tensor<f32> {
  %y = alu.mul %x, %x : tensor<f32>
  func.return %y : tensor<f32>
}
func.func @calls(%x: tensor<f32>) -> tensor<f32> {
  %y = func.call @square(%x) : (tensor<f32>) -> tensor<f32>
  %z = func.call @square(%y) : (tensor<f32>) -> tensor<f32>
  func.return %z : tensor<f32>
}

// -----

// CHECK-LABEL: @only_opaque_stays
// CHECK-NEXT:  tensor.opaque
// CHECK-NEXT:  alu.exp
// CHECK-NEXT:  func.return
func.func @only_opaque_stays(%x: tensor<f32>) -> tensor<f32> {
  %a = tensor.stop_gradient %x : tensor<f32>
  %b = tensor.opaque %a : tensor<f32>
  %c = tensor.checkpoint %b : tensor<f32> {
  ^bb0(%p: tensor<f32>):
    %q = tensor.custom_jvp %p : tensor<f32> {
    ^bb0(%u: tensor<f32>):
      %v = alu.exp %u : tensor<f32>
      tensor.yield %v
    } {
    ^bb0(%u: tensor<f32>, %t: tensor<f32>):
      tensor.yield %u, %t
    }
    tensor.yield %q
  }
  func.return %c : tensor<f32>
}

// -----

func.func @forever(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{cannot inline @forever: it is recursive}}
  %y = func.call @forever(%x) : (tensor<f32>) -> tensor<f32>
  func.return %y : tensor<f32>
}
