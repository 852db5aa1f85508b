// One case for each constraint of the ops that kernels are made of.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{(C1) form `warp` is not one of}}
kernel.func @k form=warp {
  kernel.end
}

// -----

// expected-error @+1 {{(C1) the grid and the thread count must be positive}}
kernel.func @k form=tile grid=0 {
  kernel.end
}

// -----

// expected-error @+1 {{(C2) a kernel cannot take tensor<f32>}}
kernel.func @k form=domain {
^bb0(%x: tensor<f32>):
  kernel.end
}

// -----

// expected-error @+1 {{expected a value for `copy`}}
kernel.func @k form=domain schedule={stages=[{value=1}]} {
  kernel.end
}

// -----

kernel.func @k form=thread {
  // expected-error @+1 {{must be the last operation}}
  kernel.end
  kernel.end
}

// -----

func.func @f() {
  // expected-error @+1 {{expected result types [i32]}}
  %0 = kernel.block_id : i64
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected result types [i32]}}
  %0 = kernel.thread_id : ui32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{Expected 0 results}}
  %0 = kernel.barrier : i32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) expected a buffer}}
  %0 = kernel.shared : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<2xf32>) {
  // expected-error @+1 {{(C1) cannot broadcast}}
  %0 = kernel.broadcast %a : !kernel.tile<4xf32>
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i64) {
  // expected-error @+1 {{(C1) expected a buffer, an i32 index and a boolean mask}}
  %0 = kernel.load %a[%b] : f32
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i32) {
  // expected-error @+1 {{(C2) memref<4xf32> cannot hold f64}}
  %0 = kernel.load %a[%b] : f64
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: vector<2xi32>) {
  // expected-error @+1 {{(C3) the index and the mask do not fit}}
  %0 = kernel.load %a[%b] : vector<2xf32>
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i32, %c: f32) {
  // expected-error @+1 {{(C1) expected a buffer, an i32 index and a boolean mask}}
  kernel.store %a[%b], %c if %b
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i32) {
  // expected-error @+1 {{(C2) memref<4xf32> cannot hold i32}}
  kernel.store %a[%b], %b
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: !kernel.tile<4xi32>, %c: f32) {
  // expected-error @+1 {{(C3) the index and the mask do not fit}}
  kernel.store %a[%b], %c
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i32, %c: f32) {
  // expected-error @+1 {{(C4) cannot combine by `sub`}}
  kernel.store %a[%b], %c combine=sub
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i32, %c: !kernel.tile<4xf32>) {
  // expected-error @+1 {{(C5) layouts of shapes [(2,)] do not cover}}
  kernel.store %a[%b], %c layouts=([[r2]])
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: i32, %c: !kernel.tile<4xf32>) {
  // expected-error @+1 {{expected a digit such as}}
  kernel.store %a[%b], %c layouts=([[x4]])
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) !kernel.tile<2x2xi32> does not run along one axis}}
  %0 = kernel.iota : !kernel.tile<2x2xi32>
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{(C1) expected an i32 operand for each variable}}
  %0 = kernel.index %a -> (%a) : i32
  func.return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{expected a positive divisor}}
  %0 = kernel.index %a -> (mod(%a, 0)) : i32
  func.return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{(C1) expected an i32 operand for each variable}}
  %0 = kernel.nonnegative %a -> (arg(1)) : i1
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>) {
  // expected-error @+1 {{(C1) [2] are not distinct axes}}
  %0 = kernel.reduce %a kind=add axes=[2] : !kernel.tile<4x8xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>) {
  // expected-error @+1 {{(C2) cannot combine}}
  %0 = kernel.reduce %a kind=or axes=[1] : !kernel.tile<4x1xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>) {
  // expected-error @+1 {{(C3) layouts of shapes}}
  %0 = kernel.reduce %a kind=add axes=[1] layouts=([[r4], []]) : !kernel.tile<4x1xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>, %b: f32, %c: !kernel.tile<4x1xf32>) {
  // expected-error @+1 {{(C1) cannot multiply}}
  %0 = kernel.contract %a, %b, %c axes=[1] : !kernel.tile<4x1xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>, %b: !kernel.tile<4x1xf32>) {
  // expected-error @+1 {{(C2) [1, 1] are not distinct axes}}
  %0 = kernel.contract %a, %a, %b axes=[1, 1] : !kernel.tile<4x1xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>, %total: !kernel.tile<4x3xf32>) {
  // expected-error @+1 {{(C3) expected a total of !kernel.tile<4x1xf32>}}
  %0 = kernel.contract %a, %a, %total axes=[1] : !kernel.tile<4x3xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<4x8xf32>, %b: !kernel.tile<4x1xf32>) {
  // expected-error @+1 {{(C4) layouts of shapes}}
  %0 = kernel.contract %a, %a, %b axes=[1] layouts=([[r4], [r8]]) : !kernel.tile<4x1xf32>
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{(C1) cannot shuffle f32 by 0}}
  %0 = kernel.shuffle %a mask=0 : f32
  func.return
}

// -----

func.func @f(%a: f32, %b: i32) {
  // expected-error @+1 {{(C1) cannot pack [f32, i32]}}
  %0 = kernel.pack %a, %b : vector<2xf32>
  func.return
}

// -----

func.func @f(%a: vector<2xf32>) {
  // expected-error @+1 {{(C1) vector<2xf32> has no lane 2}}
  %0 = kernel.extract %a lane=2 : f32
  func.return
}
