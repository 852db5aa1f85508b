// RUN: stepwell-opt %s -p 'split-reductions{target=wasm}' | filecheck %s
// RUN: stepwell-opt %s -p 'split-reductions{target=cuda}' | filecheck %s

// CHECK-LABEL: @a_long_reduction_takes_two_steps
// CHECK:       %[[PARTS:.*]] = tensor.reduce %{{.*}} kind=max axes=[1]
// CHECK-NEXT:  %[[ALL:.*]] = tensor.reduce %[[PARTS]] kind=max axes=[0] : tensor<f32>
// CHECK-NEXT:  func.return %[[ALL]]
func.func @a_long_reduction_takes_two_steps(%x: tensor<4194304xf32>) -> tensor<f32> {
  %0 = tensor.reduce %x kind=max axes=[0] : tensor<f32>
  func.return %0 : tensor<f32>
}

// CHECK-LABEL: @a_prime_length_leaves_a_rest
// CHECK:       tensor.slice %{{.*}} start=[{{[1-9][0-9]*}}] stop=[4194301]
// CHECK:       %[[ALL:.*]] = alu.add
// CHECK-NEXT:  func.return %[[ALL]]
func.func @a_prime_length_leaves_a_rest(%x: tensor<4194301xf32>) -> tensor<f32> {
  %0 = tensor.reduce %x kind=add axes=[0] : tensor<f32>
  func.return %0 : tensor<f32>
}

// CHECK-LABEL: @a_short_reduction_stays
// CHECK-NEXT:  tensor.reduce
// CHECK-NEXT:  func.return
func.func @a_short_reduction_stays(%x: tensor<100xf32>) -> tensor<f32> {
  %0 = tensor.reduce %x kind=add axes=[0] : tensor<f32>
  func.return %0 : tensor<f32>
}

// CHECK-LABEL: @many_rows_are_work_enough
// CHECK-NEXT:  tensor.reduce
// CHECK-NEXT:  func.return
func.func @many_rows_are_work_enough(%x: tensor<4096x131072xf32>) -> tensor<4096xf32> {
  %0 = tensor.reduce %x kind=add axes=[1] : tensor<4096xf32>
  func.return %0 : tensor<4096xf32>
}

// CHECK-LABEL: @a_deep_product_is_summed_wide_and_rounded_once
// CHECK:       %[[PARTS:.*]] = tensor.dot_general {{.*}} lhs_batch=[0] {{.*}}x16x16xf32>
// CHECK-NEXT:  %[[SUM:.*]] = tensor.reduce %[[PARTS]] kind=add axes=[0] : tensor<16x16xf32>
// CHECK-NEXT:  alu.convert %[[SUM]] {{.*}}tensor<16x16xbf16>
func.func @a_deep_product_is_summed_wide_and_rounded_once(%a: tensor<16x262144xbf16>, %b: tensor<262144x16xbf16>) -> tensor<16x16xbf16> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] : tensor<16x16xbf16>
  func.return %0 : tensor<16x16xbf16>
}

// CHECK-LABEL: @a_square_product_stays
// CHECK-NEXT:  tensor.dot_general
// CHECK-NEXT:  func.return
func.func @a_square_product_stays(%a: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %0 = tensor.dot_general %a, %a lhs_contract=[1] rhs_contract=[0] : tensor<4096x4096xf32>
  func.return %0 : tensor<4096x4096xf32>
}
