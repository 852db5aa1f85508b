// One case for each constraint of the ops around tensor cores and attention.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: f32) {
  // expected-error @+1 {{(C1) cannot narrow}}
  %0 = kernel.narrow %x, %x format=tf32 : ui32
  func.return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{(C1) expected u32}}
  %0 = kernel.widen %x : f32
  func.return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{(C1) cannot `div`}}
  %0 = kernel.half %x, %x row=div : f32
  func.return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{(C1) expected i32}}
  %0 = kernel.multiply_pairs %x, %x : i32
  func.return
}

// -----

func.func @f(%x: i32, %total: f32) {
  // expected-error @+1 {{(C1) expected i32}}
  %0 = kernel.multiply_quads %x, %x, %total : i32
  func.return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{(C1) expected a test}}
  kernel.support %x axis=0
  func.return
}

// -----

func.func @f(%x: ui32, %s: vector<2xf32>) {
  // expected-error @+1 {{(C1) cannot multiply}}
  %0, %1 = kernel.mma %x, %x, %s, %s format=f16 : vector<2xf32>, vector<2xf32>
  func.return
}

// -----

func.func @f(%m: memref<8xf32>, %i: i32) {
  // expected-error @+1 {{(C1) cannot load matrices}}
  %0, %1, %2, %3 = kernel.load_matrices %m, %i : ui32, ui32, ui32, ui32
  func.return
}

// -----

func.func @f(%m: memref<8xf32>, %i: i32, %s: vector<2xf32>) {
  // expected-error @+1 {{(C1) cannot multiply}}
  %0, %1 = kernel.warpgroup_mma %m, %i, %m, %i, %s, %s format=bf16 strides=[0, 0] : vector<2xf32>, vector<2xf32>
  func.return
}

// -----

func.func @f(%m: memref<8xf32>, %i: i32, %s: vector<2xf32>) {
  // expected-error @+1 {{(C2) matrices of tf32 must run along K}}
  %0, %1 = kernel.warpgroup_mma %m, %i, %m, %i, %s, %s format=tf32 strides=[32, 0] : vector<2xf32>, vector<2xf32>
  func.return
}

// -----

func.func @f(%m: memref<8xf32>, %n: memref<8xi32>, %i: i32) {
  // expected-error @+1 {{(C1) cannot copy from}}
  kernel.copy_async %m, %i, %n, %i count=4 offsets=[0, 0]
  func.return
}

// -----

func.func @f(%m: memref<8xf32>, %i: i32) {
  // expected-error @+1 {{(C2) cannot copy 3 at once}}
  kernel.copy_async %m, %i, %m, %i count=3 offsets=[0, 0]
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %signals: memref<2xui64>, %i: i32) {
  // expected-error @+1 {{(C1) cannot arm}}
  kernel.arm %x boxes=1
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %signals: memref<2xui64>, %i: i32) {
  // expected-error @+1 {{(C1) cannot copy}}
  kernel.copy_box %x, %i, %x, %i, %x, %i, %i, %i extents=[2, 32] stride=32 height=2
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %signals: memref<2xui64>, %i: i32) {
  // expected-error @+1 {{(C2) cannot take 2 rows}}
  kernel.copy_box %x, %i, %x, %i, %signals, %i, %i, %i extents=[2, 30] stride=30 height=2
  func.return
}

// -----

func.func @f(%x: memref<64xf32>, %signals: memref<2xui64>, %i: i32) {
  // expected-error @+1 {{(C1) cannot wait}}
  kernel.await_boxes %x, %i, %i
  func.return
}
