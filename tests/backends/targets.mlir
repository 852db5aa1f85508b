// Each target's pipeline stamps the module, and feeds that target's printer and no other.
// RUN: stepwell-opt %s -p lower-to-wat | filecheck %s --check-prefix IR
// RUN: stepwell-opt %s -p lower-to-wat -t wat | filecheck %s --check-prefix WAT
// RUN: stepwell-opt %s -p lower-to-wgsl -t wgsl | filecheck %s --check-prefix WGSL
// RUN: stepwell-opt %s -p 'lower-to-cuda{arch=sm_80}' -t cuda | filecheck %s --check-prefix CUDA
// RUN: not stepwell-opt %s -p lower-to-wat -t cuda 2>&1 | filecheck %s --check-prefix MIXED

// IR:    builtin.module attributes {stepwell.after = "{{.*}}", stepwell.target = "wasm"}
// WAT:   f32x4.neg
// WGSL:  @compute
// CUDA:  __global__
// MIXED: error: this IR is lowered for wasm, not cuda
func.func @main(%x: tensor<1024xf32>) -> tensor<1024xf32> {
  %0 = alu.neg %x : tensor<1024xf32>
  func.return %0 : tensor<1024xf32>
}
