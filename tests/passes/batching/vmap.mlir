// RUN: stepwell-opt %s -p 'vmap{size=7 args=0}' --split-input-file | filecheck %s

// What the items share is computed once, and the batch becomes the rows of one product.
// CHECK-LABEL: @main
// CHECK-NEXT:  alu.exp {{.*}} : tensor<4x5xf32>
// CHECK-NEXT:  tensor.dot_general {{%\w+}}, {{%\w+}} lhs_contract=[1] rhs_contract=[0] : tensor<7x5xf32>
// CHECK-NEXT:  func.return
func.func @main(%x: tensor<4xf32>, %w: tensor<4x5xf32>) -> tensor<5xf32> {
  %e = alu.exp %w : tensor<4x5xf32>
  %y = tensor.dot_general %x, %e lhs_contract=[0] rhs_contract=[0] : tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// -----

// A mapped index runs both branches; one that the items share stays a branch.
// CHECK-LABEL: @main
// CHECK-NOT:   tensor.cond
// CHECK:       alu.neg
// CHECK:       alu.select
// CHECK:       tensor.cond {{.*}} : tensor<7xi32>
func.func @main(%own: tensor<i32>, %shared: tensor<i32>) -> tensor<i32> {
  %a = tensor.cond %own, %own : tensor<i32> {
  ^bb0(%v: tensor<i32>):
    tensor.yield %v
  } {
  ^bb0(%v: tensor<i32>):
    %n = alu.neg %v : tensor<i32>
    tensor.yield %n
  }
  %b = tensor.cond %shared, %a : tensor<i32> {
  ^bb0(%v: tensor<i32>):
    tensor.yield %v
  }
  func.return %b : tensor<i32>
}

// -----

// The loop runs while any item does, and keeps the others as they are.
// CHECK-LABEL: @main
// CHECK:       tensor.while
// CHECK:       tensor.reduce {{.*}} kind=or
// CHECK:       alu.add
// CHECK-NEXT:  alu.select
func.func @main(%start: tensor<i32>, %limit: tensor<i32>) -> tensor<i32> {
  %end = tensor.while %limit, %start consts=1 : tensor<i32> {
  ^bb0(%stop: tensor<i32>, %v: tensor<i32>):
    %more = alu.lt %v, %stop : tensor<i1>
    tensor.yield %more
  } {
  ^bb0(%stop: tensor<i32>, %v: tensor<i32>):
    %twice = alu.add %v, %v : tensor<i32>
    tensor.yield %twice
  }
  func.return %end : tensor<i32>
}
