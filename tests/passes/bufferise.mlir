// RUN: stepwell-opt %s -p fuse,bufferise | filecheck %s

// CHECK-LABEL: func.func @a_donated_argument_is_overwritten
// CHECK-SAME:  (%[[X:.*]]: memref<64xf32>)
// CHECK-NEXT:  kernel.launch @{{[a-z_0-9]+}} %[[X]]
// CHECK-NEXT:  func.return %[[X]]
func.func @a_donated_argument_is_overwritten(%x: tensor<64xf32>) -> tensor<64xf32> attributes {donated = #tensor.ints<[0]>} {
  %0 = alu.neg %x : tensor<64xf32>
  func.return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @another_argument_is_kept
// CHECK-NEXT:  %[[Y:.*]] = kernel.alloc
// CHECK-NEXT:  kernel.launch {{.*}}, %[[Y]]
// CHECK-NEXT:  func.return %[[Y]]
func.func @another_argument_is_kept(%x: tensor<64xf32>) -> tensor<64xf32> {
  %0 = alu.neg %x : tensor<64xf32>
  func.return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @a_reversal_cannot_be_in_place
// CHECK-NEXT:  %[[Y:.*]] = kernel.alloc
// CHECK-NEXT:  kernel.launch {{.*}}, %[[Y]]
func.func @a_reversal_cannot_be_in_place(%x: tensor<64xf32>) -> tensor<64xf32> attributes {donated = #tensor.ints<[0]>} {
  %0 = tensor.reverse %x axes=[0] : tensor<64xf32>
  func.return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @a_scatter_updates_what_is_donated
// CHECK-NEXT:  kernel.launch
// CHECK-NEXT:  func.return
func.func @a_scatter_updates_what_is_donated(%x: tensor<64xf32>, %new: tensor<4xf32>, %at: tensor<i32>) -> tensor<64xf32> attributes {donated = #tensor.ints<[0]>} {
  %0 = tensor.scatter %x, %new, %at axes=[0] kind=set unique=true : tensor<64xf32>
  func.return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @a_scatter_copies_what_is_not
// CHECK-NEXT:  %[[Y:.*]] = kernel.alloc
// CHECK-NEXT:  kernel.copy %{{.*}}, %[[Y]]
// CHECK-NEXT:  kernel.launch {{.*}}%[[Y]]
// CHECK-NEXT:  func.return %[[Y]]
func.func @a_scatter_copies_what_is_not(%x: tensor<64xf32>, %new: tensor<4xf32>, %at: tensor<i32>) -> tensor<64xf32> {
  %0 = tensor.scatter %x, %new, %at axes=[0] kind=set unique=true : tensor<64xf32>
  func.return %0 : tensor<64xf32>
}

// CHECK-LABEL: func.func @a_result_shares_no_memory_with_an_argument
// CHECK-NEXT:  %[[Y:.*]] = kernel.alloc
// CHECK-NEXT:  kernel.copy %{{.*}}, %[[Y]]
// CHECK-NEXT:  func.return %[[Y]]
func.func @a_result_shares_no_memory_with_an_argument(%x: tensor<64xf32>) -> tensor<64xf32> {
  func.return %x : tensor<64xf32>
}

// CHECK-LABEL: func.func @a_carry_is_updated_in_place
// CHECK-SAME:  (%[[X:.*]]: memref<1048576xf32>)
// CHECK-NOT:   kernel.alloc
// CHECK:       scf.for
// CHECK-NEXT:  kernel.launch @{{[a-z_0-9]+}} %[[X]]
// CHECK-NEXT:  }
func.func @a_carry_is_updated_in_place(%x: tensor<1048576xf32>) -> tensor<1048576xf32> attributes {donated = #tensor.ints<[0]>} {
  %0 = tensor.for %x count=10 consts=0 : tensor<1048576xf32> {
  ^bb0(%step: i32, %old: tensor<1048576xf32>):
    %new = alu.sqrt %old : tensor<1048576xf32>
    tensor.yield %new
  }
  func.return %0 : tensor<1048576xf32>
}

// CHECK-LABEL: func.func @a_carry_that_moves_alternates_between_two_buffers
// CHECK-SAME:  (%[[X:.*]]: memref<1048576xf32>)
// CHECK:       %[[TWIN:.*]] = kernel.alloc
// CHECK:       scf.for
// CHECK-NEXT:  kernel.launch @{{[a-z_0-9]+}} %[[X]], %[[TWIN]]
// CHECK-NEXT:  kernel.launch @{{[a-z_0-9]+}} %[[TWIN]], %[[X]]
// CHECK-NEXT:  }
func.func @a_carry_that_moves_alternates_between_two_buffers(%x: tensor<1048576xf32>) -> tensor<1048576xf32> attributes {donated = #tensor.ints<[0]>} {
  %0 = tensor.for %x count=10 consts=0 : tensor<1048576xf32> {
  ^bb0(%step: i32, %old: tensor<1048576xf32>):
    %new = tensor.reverse %old axes=[0] : tensor<1048576xf32>
    tensor.yield %new
  }
  func.return %0 : tensor<1048576xf32>
}
