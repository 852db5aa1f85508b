// RUN: stepwell-opt %s -p 'decompose{target=wasm}' | filecheck %s --check-prefixes=CHECK,CPU
// RUN: stepwell-opt %s -p 'decompose{target=webgpu}' | filecheck %s --check-prefixes=CHECK,GPU

// CHECK-LABEL: @convolution
// CHECK:       tensor.pad
// CHECK-NEXT:  tensor.windows {{.*}} sizes=[1, 1, 1, 3] strides=[1, 1, 1, 2]
// CHECK:       tensor.dot_general
func.func @convolution(%x: tensor<8x2x3x10xf32>, %f: tensor<2x5x3x3xf32>) -> tensor<8x2x5x5xf32> {
  %0 = tensor.conv %x, %f strides=[2] low=[1] high=[1] input_dilations=[1] dilations=[1] : tensor<8x2x5x5xf32>
  func.return %0 : tensor<8x2x5x5xf32>
}

// CHECK-LABEL: @scan
// CHECK-NEXT:  tensor.empty : tensor<5xf32>
// CHECK-NEXT:  tensor.for {{.*}} count=5 consts=1
// CHECK:       %[[STEP:\w+]] = tensor.counter
// CHECK-NEXT:  tensor.gather %{{\w+}}, %[[STEP]]
// CHECK:       tensor.scatter {{.*}}, %[[STEP]] axes=[0] kind=set unique=true
func.func @scan(%x: tensor<f32>, %xs: tensor<5xf32>) -> tensor<5xf32> {
  %0:2 = tensor.scan %x, %xs length=5 consts=0 carries=1 : tensor<f32>, tensor<5xf32> {
  ^bb0(%c: tensor<f32>, %item: tensor<f32>):
    tensor.yield %item, %c
  }
  func.return %0#1 : tensor<5xf32>
}

// CHECK-LABEL: @cumulative
// CPU:         tensor.reshape {{.*}} : tensor<128x8xf32>
// GPU:         tensor.reshape {{.*}} : tensor<32x32xf32>
// CHECK-NOT:   tensor.cumulative
func.func @cumulative(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %0 = tensor.cumulative %x kind=add axis=0 : tensor<1024xf32>
  func.return %0 : tensor<1024xf32>
}

// CHECK-LABEL: @a_long_sort_loops_over_bytes_or_merges
// CPU:         tensor.for {{.*}} count=4
// GPU:         tensor.for {{.*}} count=5
func.func @a_long_sort_loops_over_bytes_or_merges(%x: tensor<1000xi32>) -> tensor<1000xi32> {
  %0 = tensor.sort %x axis=0 keys=1 : tensor<1000xi32>
  func.return %0 : tensor<1000xi32>
}

// CHECK-LABEL: @a_short_sort_only_counts
// CHECK-NOT:   tensor.for
func.func @a_short_sort_only_counts(%x: tensor<20xi32>) -> tensor<20xi32> {
  %0 = tensor.sort %x axis=0 keys=1 : tensor<20xi32>
  func.return %0 : tensor<20xi32>
}

// CHECK-LABEL: @the_last_update_wins
// CPU-NEXT:    tensor.scatter {{.*}} kind=set :
// GPU:         tensor.scatter {{.*}} kind=max : tensor<9xi32>
// GPU:         tensor.scatter {{.*}} kind=set unique=true
func.func @the_last_update_wins(%x: tensor<9xf32>, %u: tensor<4x1xf32>, %i: tensor<4xi32>) -> tensor<9xf32> {
  %0 = tensor.scatter %x, %u, %i axes=[0] kind=set : tensor<9xf32>
  func.return %0 : tensor<9xf32>
}

// CHECK-LABEL: @only_types_without_atomics_are_sorted
// CHECK-NEXT:  tensor.scatter {{.*}} kind=add : tensor<9xf32>
// CPU-NEXT:    tensor.scatter {{.*}} kind=add : tensor<9xi64>
// GPU:         tensor.for
// GPU:         tensor.scatter {{.*}} kind=set unique=true : tensor<9xi64>
func.func @only_types_without_atomics_are_sorted(%x: tensor<9xf32>, %u: tensor<4x1xf32>, %y: tensor<9xi64>, %v: tensor<4x1xi64>, %i: tensor<4xi32>) -> (tensor<9xf32>, tensor<9xi64>) {
  %0 = tensor.scatter %x, %u, %i axes=[0] kind=add : tensor<9xf32>
  %1 = tensor.scatter %y, %v, %i axes=[0] kind=add : tensor<9xi64>
  func.return %0, %1 : tensor<9xf32>, tensor<9xi64>
}

// CHECK-LABEL: @narrow_sums_are_rounded_once
// CHECK-NEXT:  alu.convert {{.*}} : tensor<9xf32>
// CHECK-NEXT:  tensor.reduce
// CHECK-NEXT:  alu.convert {{.*}} : tensor<bf16>
// CHECK-NEXT:  tensor.dot_general {{.*}} : tensor<bf16>
func.func @narrow_sums_are_rounded_once(%x: tensor<9xbf16>) -> (tensor<bf16>, tensor<bf16>) {
  %0 = tensor.reduce %x kind=add axes=[0] : tensor<bf16>
  %1 = tensor.dot_general %x, %x lhs_contract=[0] rhs_contract=[0] : tensor<bf16>
  func.return %0, %1 : tensor<bf16>, tensor<bf16>
}

// CHECK-LABEL: @many_parts_are_copied_into_place
// CHECK-NEXT:  tensor.empty : tensor<10xf32>
// CHECK-NEXT:  tensor.concatenate {{.*}} : tensor<8xf32>
// CHECK:       tensor.scatter
// CHECK:       tensor.scatter
func.func @many_parts_are_copied_into_place(%x: tensor<2xf32>) -> tensor<10xf32> {
  %0 = tensor.concatenate %x, %x, %x, %x, %x axis=0 : tensor<10xf32>
  func.return %0 : tensor<10xf32>
}

// CHECK-LABEL: @zero_sizes
// CHECK-NEXT:  alu.constant 0.0 : tensor<3x3xf32>
// CHECK-NEXT:  tensor.empty : tensor<3x0xf32>
// CHECK-NEXT:  return
func.func @zero_sizes(%x: tensor<3x0xf32>) -> (tensor<3x0xf32>, tensor<3x3xf32>) {
  %0 = alu.exp %x : tensor<3x0xf32>
  %1 = tensor.dot_general %0, %x lhs_contract=[1] rhs_contract=[1] : tensor<3x3xf32>
  func.return %0, %1 : tensor<3x0xf32>, tensor<3x3xf32>
}
