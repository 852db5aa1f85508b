// RUN: stepwell-opt %s -p 'fuse{target=webgpu}' --split-input-file --verify-diagnostics
// RUN: not stepwell-opt %S/fusion/fuse.mlir -p bufferise 2>&1 | filecheck %s --check-prefix=EARLY
// RUN: not stepwell-opt %S/fusion/fuse.mlir -p fuse,tile 2>&1 | filecheck %s --check-prefix=PLAIN
// RUN: not stepwell-opt %S/fusion/fuse.mlir -p fuse,bufferise,fuse 2>&1 | filecheck %s --check-prefix=LATE

// EARLY: `bufferise` cannot take this op; run `fuse` first
// PLAIN: `tile` needs a schedule; pin one, or run `schedule` first
// LATE: `fuse` takes tensors, so it must run before `bufferise`

func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{`fuse` cannot take this op; run `decompose` first}}
  %0 = tensor.cumulative %x kind=add axis=0 reverse=false : tensor<8xf32>
  func.return %0 : tensor<8xf32>
}

// -----

func.func @main(%x: tensor<0xf32>) -> tensor<0xf32> {
  // expected-error @+1 {{run `decompose` first}}
  %0 = alu.neg %x : tensor<0xf32>
  func.return %0 : tensor<0xf32>
}

// -----

func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{run `inline` first}}
  %0 = tensor.stop_gradient %x : tensor<8xf32>
  func.return %0 : tensor<8xf32>
}

// -----

func.func @main(%x: tensor<8xi64>) -> tensor<8xi64> {
  // expected-error @+1 {{run `legalise-types` first}}
  %0 = alu.neg %x : tensor<8xi64>
  func.return %0 : tensor<8xi64>
}
