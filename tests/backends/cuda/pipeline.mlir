// RUN: stepwell-opt %s --split-input-file -p lower-to-cuda -t cuda | filecheck %s

// CHECK-NOT:   #include
// CHECK-LABEL: // kernel_sqrt_add
// CHECK:       begin(b0, b1, b2);
// CHECK:       = *(const vec<f32, 4>*)(b0 +
// CHECK:       follow_previous_kernel();
// CHECK:       = sqrtf(
// CHECK:       *(vec<f32, 4>*)(b2 +
func.func @main(%x: tensor<65536xf32>, %y: tensor<65536xf32>) -> tensor<65536xf32> {
  %0 = alu.sqrt %x : tensor<65536xf32>
  %1 = alu.add %0, %y : tensor<65536xf32>
  func.return %1 : tensor<65536xf32>
}

// -----

// CHECK-LABEL: // kernel_reduce
// CHECK:       = *(const vec<f32, 4>*)(b0 +
// CHECK:       __shfl_xor_sync(0xffffffff,
// CHECK:       b1[{{.*}}] =
func.func @main(%x: tensor<512x1024xf32>) -> tensor<512xf32> {
  %0 = tensor.reduce %x kind=add axes=[1] : tensor<512xf32>
  func.return %0 : tensor<512xf32>
}

// -----

// CHECK-LABEL: // kernel_matmul
// CHECK:       __shared__
// CHECK:       __syncthreads();
// CHECK:       = fmaf(
// CHECK:       b2
func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] : tensor<256x256xf32>
  func.return %0 : tensor<256x256xf32>
}
