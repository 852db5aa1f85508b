// RUN: stepwell-opt %s --split-input-file -p 'fuse{target=wasm}' | filecheck %s
// RUN: stepwell-opt %s --split-input-file -p 'fuse{target=cuda}' | filecheck %s

// CHECK:       kernel.func
// CHECK:       %[[ROOT:.*]] = alu.sqrt
// CHECK-NOT:   kernel.store
// CHECK:       alu.add %[[ROOT]]
// CHECK-LABEL: @a_chain_is_one_kernel
// CHECK-NEXT:  kernel.call
// CHECK-NEXT:  func.return
func.func @a_chain_is_one_kernel(%x: tensor<64xf32>, %y: tensor<64xf32>) -> tensor<64xf32> {
  %0 = alu.sqrt %x : tensor<64xf32>
  %1 = alu.add %0, %y : tensor<64xf32>
  func.return %1 : tensor<64xf32>
}

// -----

// CHECK-LABEL: @movement_becomes_indexing
// CHECK-NEXT:  kernel.call
// CHECK-NEXT:  func.return
func.func @movement_becomes_indexing(%x: tensor<8x6xf32>) -> tensor<3x8xf32> {
  %0 = tensor.transpose %x perm=[1, 0] : tensor<6x8xf32>
  %1 = tensor.slice %0 start=[0, 0] stop=[6, 8] step=[2, 1] : tensor<3x8xf32>
  %2 = alu.neg %1 : tensor<3x8xf32>
  func.return %2 : tensor<3x8xf32>
}

// -----

// CHECK-NOT:   kernel.func
// CHECK-LABEL: @a_reshape_needs_no_kernel
// CHECK-NEXT:  tensor.reshape
// CHECK-NEXT:  func.return
func.func @a_reshape_needs_no_kernel(%x: tensor<8x6xf32>) -> tensor<48xf32> {
  %0 = tensor.reshape %x : tensor<48xf32>
  func.return %0 : tensor<48xf32>
}

// -----

// CHECK-LABEL: @a_reduction_takes_producers_and_consumers
// CHECK-NEXT:  kernel.call
// CHECK-NEXT:  func.return
func.func @a_reduction_takes_producers_and_consumers(%x: tensor<64x64xf32>) -> tensor<64xf32> {
  %0 = alu.mul %x, %x : tensor<64x64xf32>
  %1 = tensor.reduce %0 kind=add axes=[1] : tensor<64xf32>
  %2 = alu.sqrt %1 : tensor<64xf32>
  func.return %2 : tensor<64xf32>
}

// -----

// Each row's maximum would need the sums of all the columns.
// CHECK-LABEL: @reductions_across_each_other_stay_apart
// CHECK-NEXT:  %[[SUMS:.*]] = kernel.call
// CHECK-NEXT:  kernel.call {{.*}}%[[SUMS]]
// CHECK-NEXT:  func.return
func.func @reductions_across_each_other_stay_apart(%x: tensor<512x512xf32>) -> tensor<512xf32> {
  %0 = tensor.reduce %x kind=add axes=[0] : tensor<512xf32>
  %1 = tensor.broadcast %0 axes=[1] : tensor<512x512xf32>
  %2 = alu.div %x, %1 : tensor<512x512xf32>
  %3 = tensor.reduce %2 kind=max axes=[1] : tensor<512xf32>
  func.return %3 : tensor<512xf32>
}

// -----

// CHECK-LABEL: @equal_groups_share_a_kernel
// CHECK-NEXT:  kernel.call @[[KERNEL:[a-z_0-9]+]]
// CHECK-NEXT:  kernel.call @[[KERNEL]]
// CHECK-NEXT:  func.return
func.func @equal_groups_share_a_kernel(%x: tensor<512x512xf32>, %w: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %0 = tensor.dot_general %x, %w lhs_contract=[1] rhs_contract=[0] : tensor<512x512xf32>
  %1 = tensor.dot_general %0, %w lhs_contract=[1] rhs_contract=[0] : tensor<512x512xf32>
  func.return %1 : tensor<512x512xf32>
}

// -----

// CHECK-LABEL: @other_shapes_get_another_kernel
// CHECK-NEXT:  kernel.call @matmul_0
// CHECK-NEXT:  kernel.call @matmul_1
func.func @other_shapes_get_another_kernel(%x: tensor<512x256xf32>, %v: tensor<256x512xf32>, %w: tensor<512x512xf32>) -> tensor<512x512xf32> {
  %0 = tensor.dot_general %x, %v lhs_contract=[1] rhs_contract=[0] : tensor<512x512xf32>
  %1 = tensor.dot_general %0, %w lhs_contract=[1] rhs_contract=[0] : tensor<512x512xf32>
  func.return %1 : tensor<512x512xf32>
}
