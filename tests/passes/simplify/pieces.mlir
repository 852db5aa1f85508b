// RUN: stepwell-opt %s -p simplify | filecheck %s

// CHECK-LABEL: @slices_of_padding
// CHECK-SAME:  (%[[X:\w+]]: tensor<3xf32>, %[[FILL:\w+]]: tensor<f32>)
// CHECK-NEXT:  %[[EDGE:\w+]] = tensor.broadcast %[[FILL]]
// CHECK-NEXT:  return %[[X]], %[[EDGE]]
func.func @slices_of_padding(%x: tensor<3xf32>, %fill: tensor<f32>) -> (tensor<3xf32>, tensor<2xf32>) {
  %0 = tensor.pad %x, %fill low=[2] high=[1] interior=[0] : tensor<6xf32>
  %1 = tensor.slice %0 start=[2] stop=[5] step=[1] : tensor<3xf32>
  %2 = tensor.slice %0 start=[0] stop=[2] step=[1] : tensor<2xf32>
  func.return %1, %2 : tensor<3xf32>, tensor<2xf32>
}

// CHECK-LABEL: @a_slice_of_interior_padding_stays
// CHECK-NEXT:  tensor.pad
// CHECK-NEXT:  tensor.slice
func.func @a_slice_of_interior_padding_stays(%x: tensor<3xf32>, %fill: tensor<f32>) -> tensor<3xf32> {
  %0 = tensor.pad %x, %fill low=[0] high=[0] interior=[1] : tensor<5xf32>
  %1 = tensor.slice %0 start=[0] stop=[3] step=[1] : tensor<3xf32>
  func.return %1 : tensor<3xf32>
}

// CHECK-LABEL: @pads_merge_only_with_the_same_fill
// CHECK-NEXT:  tensor.pad {{.*}} low=[3] high=[1]
// CHECK-NEXT:  tensor.pad {{.*}} low=[1] high=[0]
// CHECK-NEXT:  return
func.func @pads_merge_only_with_the_same_fill(%x: tensor<3xf32>, %a: tensor<f32>, %b: tensor<f32>) -> tensor<8xf32> {
  %0 = tensor.pad %x, %a low=[2] high=[0] interior=[0] : tensor<5xf32>
  %1 = tensor.pad %0, %a low=[1] high=[1] interior=[0] : tensor<7xf32>
  %2 = tensor.pad %1, %b low=[1] high=[0] interior=[0] : tensor<8xf32>
  func.return %2 : tensor<8xf32>
}

// CHECK-LABEL: @what_is_cropped_does_not_come_back
// CHECK-NEXT:  tensor.pad {{.*}} low=[-1] high=[1]
// CHECK-NEXT:  tensor.pad {{.*}} low=[1] high=[0]
func.func @what_is_cropped_does_not_come_back(%x: tensor<3xf32>, %fill: tensor<f32>) -> tensor<4xf32> {
  %0 = tensor.pad %x, %fill low=[-1] high=[1] interior=[0] : tensor<3xf32>
  %1 = tensor.pad %0, %fill low=[1] high=[0] interior=[0] : tensor<4xf32>
  func.return %1 : tensor<4xf32>
}

// CHECK-LABEL: @only_a_slice_within_one_part_leaves_a_concatenation
// CHECK-SAME:  %[[Y:\w+]]: tensor<2xf32>)
// CHECK-NEXT:  tensor.concatenate
// CHECK-NEXT:  %[[ACROSS:\w+]] = tensor.slice
// CHECK-NEXT:  return %[[Y]], %[[ACROSS]]
func.func @only_a_slice_within_one_part_leaves_a_concatenation(%x: tensor<3xf32>, %y: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = tensor.concatenate %x, %y axis=0 : tensor<5xf32>
  %1 = tensor.slice %0 start=[3] stop=[5] step=[1] : tensor<2xf32>
  %2 = tensor.slice %0 start=[2] stop=[4] step=[1] : tensor<2xf32>
  func.return %1, %2 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @slices_rejoin_only_in_order
// CHECK-SAME:  (%[[X:\w+]]: tensor<5xf32>)
// CHECK:       %[[ROLLED:\w+]] = tensor.concatenate
// CHECK-NEXT:  return %[[X]], %[[ROLLED]]
func.func @slices_rejoin_only_in_order(%x: tensor<5xf32>) -> (tensor<5xf32>, tensor<5xf32>) {
  %0 = tensor.slice %x start=[0] stop=[2] step=[1] : tensor<2xf32>
  %1 = tensor.slice %x start=[2] stop=[5] step=[1] : tensor<3xf32>
  %2 = tensor.concatenate %0, %1 axis=0 : tensor<5xf32>
  %3 = tensor.concatenate %1, %0 axis=0 : tensor<5xf32>
  func.return %2, %3 : tensor<5xf32>, tensor<5xf32>
}

// CHECK-LABEL: @a_constant_start_is_clamped_into_a_slice
// CHECK-NEXT:  tensor.slice %{{\w+}} start=[3] stop=[5]
// CHECK-NEXT:  tensor.gather
func.func @a_constant_start_is_clamped_into_a_slice(%x: tensor<5xf32>, %i: tensor<i32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %nine = alu.constant 9 : tensor<i32>
  %0 = tensor.gather %x, %nine axes=[0] sizes=[2] : tensor<2xf32>
  %1 = tensor.gather %x, %i axes=[0] sizes=[2] : tensor<2xf32>
  func.return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @only_an_update_of_a_constant_is_a_pad
// CHECK:       tensor.pad {{.*}} low=[1] high=[2]
// CHECK-NEXT:  tensor.scatter
func.func @only_an_update_of_a_constant_is_a_pad(%x: tensor<5xf32>, %u: tensor<2xf32>) -> (tensor<5xf32>, tensor<5xf32>) {
  %one = alu.constant 1 : tensor<i32>
  %zeros = alu.constant 0.0 : tensor<5xf32>
  %0 = tensor.scatter %zeros, %u, %one axes=[0] kind=set unique=true : tensor<5xf32>
  %1 = tensor.scatter %x, %u, %one axes=[0] kind=set unique=true : tensor<5xf32>
  func.return %0, %1 : tensor<5xf32>, tensor<5xf32>
}
