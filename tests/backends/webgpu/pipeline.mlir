// RUN: stepwell-opt %s --split-input-file -p lower-to-wgsl -t wgsl | filecheck %s

// CHECK-LABEL: // kernel_sqrt_add
// CHECK-NEXT:  @binding(0) var<storage, read> b0: array<vec4<f32>>;
// CHECK-NEXT:  @binding(1) var<storage, read> b1: array<vec4<f32>>;
// CHECK-NEXT:  @binding(2) var<storage, read_write> b2: array<vec4<f32>>;
// CHECK:       = sqrt(
// CHECK:       b2[{{.*}}] =
func.func @main(%x: tensor<65536xf32>, %y: tensor<65536xf32>) -> tensor<65536xf32> {
  %0 = alu.sqrt %x : tensor<65536xf32>
  %1 = alu.add %0, %y : tensor<65536xf32>
  func.return %1 : tensor<65536xf32>
}

// -----

// CHECK-LABEL: // kernel_reduce
// CHECK:       var<workgroup> s0
// CHECK-NOT:   subgroup
// CHECK:       workgroupBarrier();
// CHECK-NOT:   subgroup
// CHECK:       b1[{{.*}}] =
func.func @main(%x: tensor<512x1024xf32>) -> tensor<512xf32> {
  %0 = tensor.reduce %x kind=add axes=[1] : tensor<512xf32>
  func.return %0 : tensor<512xf32>
}

// -----

// CHECK-LABEL: // kernel_matmul
// CHECK:       var<workgroup> s0
// CHECK:       for (var j0
// CHECK:       = fma(
// CHECK:       b2[{{.*}}] =
func.func @main(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %0 = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] : tensor<256x256xf32>
  func.return %0 : tensor<256x256xf32>
}
