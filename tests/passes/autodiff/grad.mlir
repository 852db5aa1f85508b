// RUN: stepwell-opt %s -p 'grad{func=main wrt=0}' --split-input-file --verify-diagnostics | filecheck %s

// The gradient of a product is one product, laid out as the weights are.
// CHECK-LABEL: @main
// CHECK-SAME:  [[X:%\w+]]: tensor<8x4xf32>, [[T:%\w+]]: tensor<8x5xf32>)
// CHECK-NEXT:  [[G:%\w+]] = tensor.dot_general [[X]], [[T]] lhs_contract=[0] rhs_contract=[0]
// CHECK-NEXT:  func.return [[G]]
func.func @main(%w: tensor<4x5xf32>, %x: tensor<8x4xf32>, %t: tensor<8x5xf32>) -> tensor<f32> {
  %y = tensor.dot_general %x, %w lhs_contract=[1] rhs_contract=[0] : tensor<8x5xf32>
  %z = alu.mul %y, %t : tensor<8x5xf32>
  %sum = tensor.reduce %z kind=add axes=[0, 1] : tensor<f32>
  func.return %sum : tensor<f32>
}

// -----

// Two gathers scatter into one array of zeros.
// CHECK-LABEL: @main
// CHECK:       [[FIRST:%\w+]] = tensor.scatter {{.*}} kind=add
// CHECK-NOT:   alu.add
// CHECK:       [[SECOND:%\w+]] = tensor.scatter [[FIRST]], {{.*}} kind=add
// CHECK-NEXT:  func.return [[SECOND]]
func.func @main(%table: tensor<100xf32>, %i: tensor<3xi32>, %j: tensor<3xi32>) -> tensor<f32> {
  %a = tensor.gather %table, %i axes=[0] sizes=[1] : tensor<3x1xf32>
  %b = tensor.gather %table, %j axes=[0] sizes=[1] : tensor<3x1xf32>
  %c = alu.mul %a, %b : tensor<3x1xf32>
  %sum = tensor.reduce %c kind=add axes=[0, 1] : tensor<f32>
  func.return %sum : tensor<f32>
}

// -----

// Nothing flows back through a maximum under stop_gradient.
// CHECK-LABEL: @main
// CHECK-NOT:   alu.eq
// CHECK:       [[E:%\w+]] = alu.exp
// CHECK-NEXT:  func.return [[E]]
func.func @main(%x: tensor<4xf32>) -> tensor<f32> {
  %top = tensor.reduce %x kind=max axes=[0] : tensor<f32>
  %fixed = tensor.stop_gradient %top : tensor<f32>
  %tops = tensor.broadcast %fixed axes=[] : tensor<4xf32>
  %shifted = alu.sub %x, %tops : tensor<4xf32>
  %e = alu.exp %shifted : tensor<4xf32>
  %sum = tensor.reduce %e kind=add axes=[0] : tensor<f32>
  func.return %sum : tensor<f32>
}

// -----

// The invariant leaves the loop, and only the carry is stacked.
// CHECK-LABEL: @main
// CHECK-NOT:   tensor.scan
// CHECK:       alu.exp
// CHECK:       tensor.scan {{.*}} : tensor<f32>, tensor<1000xf32> {
// CHECK-NOT:   alu.exp
// CHECK:       tensor.scan {{.*}} reverse=true
func.func @main(%w: tensor<f32>, %start: tensor<f32>) -> tensor<f32> {
  %end = tensor.scan %w, %start length=1000 consts=1 carries=1 : tensor<f32> {
  ^bb0(%v: tensor<f32>, %h: tensor<f32>):
    %scale = alu.exp %v : tensor<f32>
    %next = alu.mul %h, %scale : tensor<f32>
    tensor.yield %next
  }
  func.return %end : tensor<f32>
}

// -----

// CHECK-LABEL: @main
// CHECK-NEXT:  [[AGAIN:%\w+]] = tensor.opaque
// CHECK-NEXT:  [[E:%\w+]] = alu.exp [[AGAIN]]
// CHECK-NEXT:  func.return [[E]]
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = tensor.checkpoint %x : tensor<f32> {
  ^bb0(%v: tensor<f32>):
    %e = alu.exp %v : tensor<f32>
    tensor.yield %e
  }
  func.return %y : tensor<f32>
}

// -----

func.func @main(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{reverse-mode differentiation does not work for while_loop}}
  %y = tensor.while %x consts=0 : tensor<f32> {
  ^bb0(%v: tensor<f32>):
    %again = alu.ne %v, %v : tensor<i1>
    tensor.yield %again
  } {
  ^bb0(%v: tensor<f32>):
    tensor.yield %v
  }
  func.return %y : tensor<f32>
}

// -----

// expected-error {{grad needs one rank-0 float result, got [tensor<4xf32>]}}
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  func.return %x : tensor<4xf32>
}

// -----

// expected-error {{cannot differentiate by an argument of type tensor<i32>}}
func.func @main(%n: tensor<i32>, %x: tensor<f32>) -> tensor<f32> {
  func.return %x : tensor<f32>
}
