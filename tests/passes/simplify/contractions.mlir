// RUN: stepwell-opt %s -p simplify | filecheck %s

// CHECK-LABEL: @transposes_fold_into_a_dot
// CHECK-SAME:  (%[[X:\w+]]: tensor<8x3xf32>, %[[G:\w+]]: tensor<8x5xf32>)
// CHECK-NEXT:  tensor.dot_general %[[X]], %[[G]] lhs_contract=[0] rhs_contract=[0]
// CHECK-NEXT:  return
func.func @transposes_fold_into_a_dot(%x: tensor<8x3xf32>, %g: tensor<8x5xf32>) -> tensor<3x5xf32> {
  %0 = tensor.transpose %g perm=[1, 0] : tensor<5x8xf32>
  %1 = tensor.dot_general %0, %x lhs_contract=[1] rhs_contract=[0] : tensor<5x3xf32>
  %2 = tensor.transpose %1 perm=[1, 0] : tensor<3x5xf32>
  func.return %2 : tensor<3x5xf32>
}

// CHECK-LABEL: @a_dot_is_not_computed_twice
// CHECK-NEXT:  tensor.dot_general
// CHECK-NEXT:  tensor.transpose
func.func @a_dot_is_not_computed_twice(%x: tensor<8x3xf32>, %g: tensor<8x5xf32>) -> (tensor<5x3xf32>, tensor<3x5xf32>) {
  %0 = tensor.dot_general %g, %x lhs_contract=[0] rhs_contract=[0] : tensor<5x3xf32>
  %1 = tensor.transpose %0 perm=[1, 0] : tensor<3x5xf32>
  func.return %0, %1 : tensor<5x3xf32>, tensor<3x5xf32>
}

// CHECK-LABEL: @reordered_free_axes_stay_a_transpose
// CHECK-NEXT:  tensor.transpose
// CHECK-NEXT:  tensor.dot_general
func.func @reordered_free_axes_stay_a_transpose(%x: tensor<2x3x4xf32>, %v: tensor<4xf32>) -> tensor<3x2xf32> {
  %0 = tensor.transpose %x perm=[1, 0, 2] : tensor<3x2x4xf32>
  %1 = tensor.dot_general %0, %v lhs_contract=[2] rhs_contract=[0] : tensor<3x2xf32>
  func.return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @only_a_narrow_result_takes_narrow_factors
// CHECK-SAME:  (%[[X:\w+]]: tensor<4x4xbf16>)
// CHECK:       %[[WIDE:\w+]] = alu.convert %[[X]]
// CHECK-NEXT:  tensor.dot_general %[[X]], %[[X]] {{.*}} : tensor<4x4xbf16>
// CHECK-NEXT:  tensor.dot_general %[[WIDE]], %[[WIDE]] {{.*}} : tensor<4x4xf32>
func.func @only_a_narrow_result_takes_narrow_factors(%x: tensor<4x4xbf16>) -> (tensor<4x4xbf16>, tensor<4x4xf32>) {
  %wide = alu.convert %x : tensor<4x4xf32>
  %0 = tensor.dot_general %wide, %wide lhs_contract=[1] rhs_contract=[0] : tensor<4x4xbf16>
  %1 = tensor.dot_general %wide, %wide lhs_contract=[1] rhs_contract=[0] : tensor<4x4xf32>
  func.return %0, %1 : tensor<4x4xbf16>, tensor<4x4xf32>
}

// CHECK-LABEL: @an_outer_product_is_a_multiplication
// CHECK-NOT:   dot_general
// CHECK:       alu.mul {{.*}} : tensor<3x5xf32>
func.func @an_outer_product_is_a_multiplication(%x: tensor<3x1xf32>, %y: tensor<1x5xf32>) -> tensor<3x5xf32> {
  %0 = tensor.dot_general %x, %y lhs_contract=[1] rhs_contract=[0] : tensor<3x5xf32>
  func.return %0 : tensor<3x5xf32>
}

// CHECK-LABEL: @reductions_with_nothing_to_combine
// CHECK-NEXT:  tensor.reshape
// CHECK-NEXT:  alu.constant -inf : tensor<3xf32>
func.func @reductions_with_nothing_to_combine(%one: tensor<3x1xf32>, %none: tensor<3x0xf32>) -> (tensor<3xf32>, tensor<3xf32>) {
  %0 = tensor.reduce %one kind=add axes=[1] : tensor<3xf32>
  %1 = tensor.reduce %none kind=max axes=[1] : tensor<3xf32>
  func.return %0, %1 : tensor<3xf32>, tensor<3xf32>
}

// CHECK-LABEL: @copies_are_counted_but_not_multiplied
// CHECK-SAME:  (%[[X:\w+]]: tensor<3xf32>)
// CHECK:       %[[SEVEN:\w+]] = alu.constant 7.0
// CHECK-NEXT:  %[[SUM:\w+]] = alu.mul %[[X]], %[[SEVEN]]
// CHECK-NEXT:  %[[PRODUCT:\w+]] = tensor.reduce {{.*}} kind=mul
// CHECK-NEXT:  return %[[X]], %[[SUM]], %[[PRODUCT]]
func.func @copies_are_counted_but_not_multiplied(%x: tensor<3xf32>) -> (tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) {
  %copies = tensor.broadcast %x axes=[0] : tensor<3x7xf32>
  %0 = tensor.reduce %copies kind=max axes=[1] : tensor<3xf32>
  %1 = tensor.reduce %copies kind=add axes=[1] : tensor<3xf32>
  %2 = tensor.reduce %copies kind=mul axes=[1] : tensor<3xf32>
  func.return %0, %1, %2 : tensor<3xf32>, tensor<3xf32>, tensor<3xf32>
}
