// RUN: stepwell-opt %s --split-input-file -p lower-to-wat -t wat | filecheck %s

// CHECK-LABEL: (func $k0.sqrt_add
// CHECK:       v128.load
// CHECK:       f32x4.sqrt
// CHECK:       f32x4.add
// CHECK:       v128.store
func.func @main(%x: tensor<65536xf32>, %y: tensor<65536xf32>) -> tensor<65536xf32> {
  %0 = alu.sqrt %x : tensor<65536xf32>
  %1 = alu.add %0, %y : tensor<65536xf32>
  func.return %1 : tensor<65536xf32>
}

// -----

// Vectors are summed in the loop, and their lanes after it.
// CHECK-LABEL: (func $k0.reduce
// CHECK:       (loop
// CHECK-NOT:   extract_lane
// CHECK:       f32x4.add
// CHECK:       br_if
// CHECK:       i8x16.shuffle
// CHECK:       f32.store
func.func @main(%x: tensor<512x1024xf32>) -> tensor<512xf32> {
  %0 = tensor.reduce %x kind=add axes=[1] : tensor<512xf32>
  func.return %0 : tensor<512xf32>
}

// -----

// A panel is packed into scratch memory, and multiplied by one element at a time.
// CHECK-LABEL: (func $k0.matmul
// CHECK:       local.get $scratch
// CHECK:       v128.store
// CHECK:       v128.load32_splat
// CHECK:       f32x4.relaxed_madd
// CHECK:       v128.store
func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] : tensor<256x256xf32>
  func.return %0 : tensor<256x256xf32>
}
