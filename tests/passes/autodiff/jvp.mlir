// RUN: stepwell-opt %s -p 'jvp{wrt=0}' --split-input-file | filecheck %s

// The second argument has no tangent, and adds no term.
// CHECK-LABEL: @main
// CHECK-SAME:  [[B:%\w+]]: tensor<4xf32>, [[T:%\w+]]: tensor<4xf32>) ->
// CHECK-NEXT:  [[Y:%\w+]] = alu.mul
// CHECK-NEXT:  [[DY:%\w+]] = alu.mul [[T]], [[B]]
// CHECK-NEXT:  func.return [[Y]], [[DY]]
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %y = alu.mul %a, %b : tensor<4xf32>
  func.return %y : tensor<4xf32>
}

// -----

// Of the two carries, only the one that the argument reaches gets a tangent.
// CHECK-LABEL: @main
// CHECK:       tensor.scan {{.*}} consts=2 carries=3
func.func @main(%w: tensor<f32>, %start: tensor<f32>) -> tensor<f32> {
  %end, %other = tensor.scan %w, %start, %start length=5 consts=1 carries=2 : tensor<f32>, tensor<f32> {
  ^bb0(%v: tensor<f32>, %h: tensor<f32>, %k: tensor<f32>):
    %next = alu.mul %h, %v : tensor<f32>
    tensor.yield %next, %k
  }
  func.return %end : tensor<f32>
}

// -----

// CHECK-LABEL: @main
// CHECK-NEXT:  alu.floor
// CHECK-NEXT:  alu.neg
// CHECK-NEXT:  func.return
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = tensor.custom_jvp %x : tensor<f32> {
  ^bb0(%u: tensor<f32>):
    %v = alu.floor %u : tensor<f32>
    tensor.yield %v
  } {
  ^bb0(%u: tensor<f32>, %t: tensor<f32>):
    %v = alu.floor %u : tensor<f32>
    %dv = alu.neg %t : tensor<f32>
    tensor.yield %v, %dv
  }
  func.return %y : tensor<f32>
}
