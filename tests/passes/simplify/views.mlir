// RUN: stepwell-opt %s -p simplify | filecheck %s

// CHECK-LABEL: @inverse_views_cancel
// CHECK-NEXT:  return %{{\w+}} :
func.func @inverse_views_cancel(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = tensor.transpose %x perm=[1, 0] : tensor<3x2xf32>
  %1 = tensor.reshape %0 : tensor<6xf32>
  %2 = tensor.reverse %1 axes=[0] : tensor<6xf32>
  %3 = tensor.reverse %2 axes=[0] : tensor<6xf32>
  %4 = tensor.reshape %3 : tensor<3x2xf32>
  %5 = tensor.transpose %4 perm=[1, 0] : tensor<2x3xf32>
  func.return %5 : tensor<2x3xf32>
}

// CHECK-LABEL: @opaque_is_not_looked_through
// CHECK-NEXT:  tensor.transpose
// CHECK-NEXT:  tensor.opaque
// CHECK-NEXT:  tensor.transpose
func.func @opaque_is_not_looked_through(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = tensor.transpose %x perm=[1, 0] : tensor<3x2xf32>
  %1 = tensor.opaque %0 : tensor<3x2xf32>
  %2 = tensor.transpose %1 perm=[1, 0] : tensor<2x3xf32>
  func.return %2 : tensor<2x3xf32>
}

// CHECK-LABEL: @a_broadcast_absorbs_other_views
// CHECK-NEXT:  tensor.broadcast %{{\w+}} axes=[0] : tensor<5x2x2xf32>
// CHECK-NEXT:  return
func.func @a_broadcast_absorbs_other_views(%x: tensor<5xf32>) -> tensor<5x2x2xf32> {
  %0 = tensor.reshape %x : tensor<1x5xf32>
  %1 = tensor.broadcast %0 axes=[0, 1] : tensor<6x5xf32>
  %2 = tensor.reverse %1 axes=[0] : tensor<6x5xf32>
  %3 = tensor.slice %2 start=[1, 0] stop=[5, 5] step=[1, 1] : tensor<4x5xf32>
  %4 = tensor.transpose %3 perm=[1, 0] : tensor<5x4xf32>
  %5 = tensor.reshape %4 : tensor<5x2x2xf32>
  func.return %5 : tensor<5x2x2xf32>
}

// CHECK-LABEL: @a_tiled_tensor_is_no_broadcast
// CHECK-NEXT:  tensor.broadcast
// CHECK-NEXT:  tensor.reshape
func.func @a_tiled_tensor_is_no_broadcast(%x: tensor<5xf32>) -> tensor<10xf32> {
  %0 = tensor.broadcast %x axes=[1] : tensor<2x5xf32>
  %1 = tensor.reshape %0 : tensor<10xf32>
  func.return %1 : tensor<10xf32>
}

// CHECK-LABEL: @slices_compose_under_a_transpose
// CHECK-NEXT:  tensor.slice %{{\w+}} start=[4, 0] stop=[9, 3] step=[4, 1]
// CHECK-NEXT:  tensor.transpose
// CHECK-NEXT:  return
func.func @slices_compose_under_a_transpose(%x: tensor<10x3xf32>) -> tensor<3x2xf32> {
  %0 = tensor.slice %x start=[2, 0] stop=[10, 3] step=[2, 1] : tensor<4x3xf32>
  %1 = tensor.transpose %0 perm=[1, 0] : tensor<3x4xf32>
  %2 = tensor.slice %1 start=[0, 1] stop=[3, 4] step=[1, 2] : tensor<3x2xf32>
  func.return %2 : tensor<3x2xf32>
}

// CHECK-LABEL: @only_integer_iotas_are_sliced
// CHECK-NEXT:  alu.constant 7 : tensor<1xi32>
// CHECK-NEXT:  tensor.iota axis=0 : tensor<9xf32>
// CHECK-NEXT:  tensor.slice
func.func @only_integer_iotas_are_sliced() -> (tensor<1xi32>, tensor<1xf32>) {
  %0 = tensor.iota axis=0 : tensor<9xi32>
  %1 = tensor.slice %0 start=[7] stop=[8] step=[1] : tensor<1xi32>
  %2 = tensor.iota axis=0 : tensor<9xf32>
  %3 = tensor.slice %2 start=[7] stop=[8] step=[1] : tensor<1xf32>
  func.return %1, %3 : tensor<1xi32>, tensor<1xf32>
}
