// RUN: stepwell-opt %s -p 'repack-factors{target=cuda}' | filecheck %s

// CHECK-LABEL: @a_large_tf32_factor_is_transposed
// CHECK:       tensor.transpose
// CHECK:       %[[COPY:.*]] = tensor.opaque %{{.*}} stored=true
// CHECK-NEXT:  tensor.dot_general %{{.*}}, %[[COPY]] lhs_contract=[1] rhs_contract=[1]
func.func @a_large_tf32_factor_is_transposed(%a: tensor<8192x2048xf32>, %b: tensor<2048x1024xf32>) -> tensor<8192x1024xf32> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] precision=tf32 : tensor<8192x1024xf32>
  func.return %0 : tensor<8192x1024xf32>
}

// CHECK-LABEL: @odd_rows_are_padded
// CHECK:       tensor.opaque %{{.*}} stored=true : tensor<4096x2048xbf16>
func.func @odd_rows_are_padded(%a: tensor<4096x2001xbf16>, %b: tensor<4096x2001xbf16>) -> tensor<4096x4096xbf16> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[1] : tensor<4096x4096xbf16>
  func.return %0 : tensor<4096x4096xbf16>
}

// CHECK-LABEL: @a_small_product_does_not_pay_for_a_copy
// CHECK-NEXT:  tensor.dot_general
func.func @a_small_product_does_not_pay_for_a_copy(%a: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %0 = tensor.dot_general %a, %a lhs_contract=[1] rhs_contract=[0] precision=tf32 : tensor<64x64xf32>
  func.return %0 : tensor<64x64xf32>
}
