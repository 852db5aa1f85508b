// RUN: stepwell-opt %s -p simplify | filecheck %s

// CHECK-LABEL: @work_moves_out_and_views_move_in
// CHECK-NEXT:  %[[RATE:\w+]] = alu.exp {{.*}} : tensor<f32>
// CHECK-NEXT:  tensor.scan %[[RATE]], %{{\w+}} length=9 consts=1 carries=1
// CHECK-NEXT:  ^bb0
// CHECK-NEXT:  tensor.broadcast
// CHECK-NEXT:  alu.mul
// CHECK-NEXT:  tensor.yield
func.func @work_moves_out_and_views_move_in(%rate: tensor<f32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %rates = tensor.broadcast %rate axes=[] : tensor<4xf32>
  %0:2 = tensor.scan %rates, %x length=9 consts=0 carries=2 : tensor<4xf32>, tensor<4xf32> {
  ^bb0(%r: tensor<4xf32>, %c: tensor<4xf32>):
    %1 = alu.exp %r : tensor<4xf32>
    %2 = alu.mul %c, %1 : tensor<4xf32>
    tensor.yield %r, %2
  }
  func.return %0#1 : tensor<4xf32>
}

// CHECK-LABEL: @weights_are_not_widened_ahead_and_effects_stay
// CHECK-NEXT:  tensor.while
// CHECK:       tensor.callback {{.*}} callee=print
// CHECK-NEXT:  alu.convert
func.func @weights_are_not_widened_ahead_and_effects_stay(%w: tensor<4xi8>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tensor.while %w, %x consts=1 : tensor<4xf32> {
  ^bb0(%a: tensor<4xi8>, %b: tensor<4xf32>):
    %more = tensor.callback %a callee=ask : tensor<i1>
    tensor.yield %more
  } {
  ^bb0(%a: tensor<4xi8>, %b: tensor<4xf32>):
    tensor.callback %a callee=print
    %1 = alu.convert %a : tensor<4xf32>
    %2 = alu.mul %b, %1 : tensor<4xf32>
    tensor.yield %2
  }
  func.return %0 : tensor<4xf32>
}

// CHECK-LABEL: @a_single_step_is_inlined
// CHECK-NOT:   tensor.scan
// CHECK:       alu.add
func.func @a_single_step_is_inlined(%x: tensor<f32>, %xs: tensor<1xf32>) -> tensor<f32> {
  %0 = tensor.scan %x, %xs length=1 consts=0 carries=1 : tensor<f32> {
  ^bb0(%c: tensor<f32>, %item: tensor<f32>):
    %1 = alu.add %c, %item : tensor<f32>
    tensor.yield %1
  }
  func.return %0 : tensor<f32>
}

// CHECK-LABEL: @only_a_known_branch_is_inlined
// CHECK-NEXT:  alu.exp
// CHECK-NEXT:  tensor.cond
func.func @only_a_known_branch_is_inlined(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  %five = alu.constant 5 : tensor<i32>
  %0 = tensor.cond %five, %x, %i : tensor<f32> {
  ^bb0(%a: tensor<f32>, %j: tensor<i32>):
    tensor.yield %a
  } {
  ^bb0(%a: tensor<f32>, %j: tensor<i32>):
    %1 = alu.exp %a : tensor<f32>
    %2 = tensor.cond %j, %1 : tensor<f32> {
    ^bb0(%b: tensor<f32>):
      tensor.yield %b
    } {
    ^bb0(%b: tensor<f32>):
      %3 = alu.sin %b : tensor<f32>
      tensor.yield %3
    }
    tensor.yield %2
  }
  func.return %0 : tensor<f32>
}
