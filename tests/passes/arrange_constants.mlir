// RUN: stepwell-opt %s --split-input-file -p 'arrange-constants{target=wasm}' | filecheck %s
// RUN: stepwell-opt %s --split-input-file -p 'arrange-constants{target=webgpu}' | filecheck %s --check-prefix=GPU
// RUN: stepwell-opt %s --split-input-file -p 'arrange-constants{target=wasm},fuse,schedule' | filecheck %s --check-prefix=SCHEDULE

// GPU-NOT:        arrangements

// CHECK:          arrangements<[{constant=7 shape=[13, 128, 8] strides=[8, 100, 1]}]>
// CHECK-NEXT:     @the_last_panel_is_padded({{.*}}: tensor<13x128x8xf32>, {{.*}}: tensor<64x128xf32>)
// SCHEDULE:       kernel.func
// SCHEDULE-NOT:   stages
// SCHEDULE:       @the_last_panel_is_padded
func.func @the_last_panel_is_padded(%w: tensor<128x100xf32>, %x: tensor<64x128xf32>) -> tensor<64x100xf32> attributes {constants = #tensor.ints<[7]>} {
  %0 = tensor.dot_general %x, %w lhs_contract=[1] rhs_contract=[0] : tensor<64x100xf32>
  func.return %0 : tensor<64x100xf32>
}

// -----

// CHECK:          arrangements<[{constant=0 shape=[12, 128, 8] strides=[1024, 1, 128]}]>
// CHECK-NEXT:     @transposed
func.func @transposed(%w: tensor<96x128xf32>, %x: tensor<64x128xf32>) -> tensor<64x96xf32> attributes {constants = #tensor.ints<[0]>} {
  %0 = tensor.dot_general %x, %w lhs_contract=[1] rhs_contract=[1] : tensor<64x96xf32>
  func.return %0 : tensor<64x96xf32>
}

// -----

// CHECK-NOT:      arrangements
// CHECK:          @only_constants_are_arranged({{.*}}: tensor<128x128xf32>,
func.func @only_constants_are_arranged(%w: tensor<128x128xf32>, %x: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %0 = tensor.dot_general %x, %w lhs_contract=[1] rhs_contract=[0] : tensor<64x128xf32>
  func.return %0 : tensor<64x128xf32>
}

// -----

// CHECK-NOT:      arrangements
// CHECK:          @many_rows({{.*}}: tensor<128x128xf32>,
func.func @many_rows(%w: tensor<128x128xf32>, %x: tensor<64x128xf32>) -> tensor<64x128xf32> attributes {constants = #tensor.ints<[0]>} {
  %0 = tensor.dot_general %x, %w lhs_contract=[1] rhs_contract=[0] : tensor<64x128xf32>
  func.return %0 : tensor<64x128xf32>
}
func.func @but_one_row_reads_it_in_order(%w: tensor<128x128xf32>, %x: tensor<128xf32>) -> tensor<128xf32> attributes {constants = #tensor.ints<[0]>} {
  %0 = tensor.dot_general %x, %w lhs_contract=[0] rhs_contract=[0] : tensor<128xf32>
  func.return %0 : tensor<128xf32>
}
