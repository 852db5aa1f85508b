// RUN: stepwell-opt %s -p dce | filecheck %s

// The first carry feeds only itself. The second is unused outside, but the third needs it.
// CHECK-LABEL: @a_loop_keeps_what_its_used_results_need
// CHECK-NEXT:  tensor.scan %{{\w+}}, %{{\w+}} length=3 consts=0 carries=2 : tensor<f32>, tensor<f32> {
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  alu.cos
// CHECK-NEXT:  alu.add
// CHECK-NEXT:  tensor.yield
func.func @a_loop_keeps_what_its_used_results_need(%x: tensor<f32>, %xs: tensor<3xf32>) -> tensor<f32> {
  %w = alu.exp %x : tensor<f32>
  %0:4 = tensor.scan %w, %x, %x, %x, %xs length=3 consts=1 carries=3 : tensor<f32>, tensor<f32>, tensor<f32>, tensor<3xf32> {
  ^bb0(%k: tensor<f32>, %a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>, %item: tensor<f32>):
    %1 = alu.mul %a, %k : tensor<f32>
    %2 = alu.cos %b : tensor<f32>
    %3 = alu.add %c, %b : tensor<f32>
    tensor.yield %1, %2, %3, %item
  }
  func.return %0#2 : tensor<f32>
}

// CHECK-LABEL: @an_effect_keeps_its_loop
// CHECK-NEXT:  tensor.for %{{\w+}} count=3 consts=0 : tensor<f32> {
// CHECK:       tensor.callback
// CHECK-NEXT:  alu.cos
func.func @an_effect_keeps_its_loop(%x: tensor<f32>) {
  %0:2 = tensor.for %x, %x count=3 consts=0 : tensor<f32>, tensor<f32> {
  ^bb0(%step: i32, %a: tensor<f32>, %b: tensor<f32>):
    tensor.callback %b callee=print
    %1 = alu.sin %a : tensor<f32>
    %2 = alu.cos %b : tensor<f32>
    tensor.yield %1, %2
  }
  func.return
}
