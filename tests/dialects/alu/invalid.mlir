// One case for each constraint. The rows share theirs.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{(C1) 256 is not a value of type uint8}}
  %0 = alu.constant 256 : ui8
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) 1.5 is not a value of type int32}}
  %0 = alu.constant 1.5 : i32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) 1 is not a value of type bool}}
  %0 = alu.constant 1 : i1
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C2) a constant cannot be a buffer}}
  %0 = alu.constant 1 : memref<4xi32>
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{(C1) expected 2 operands, got 1}}
  %0 = alu.add %a : f32
  func.return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<1xf32>) {
  // expected-error @+1 {{(C2) operands must have the same shape}}
  %0 = alu.add %a, %b : tensor<2xf32>
  func.return
}

// -----

func.func @f(%a: vector<4xf32>, %b: f32) {
  // expected-error @+1 {{(C2) operands must have the same shape}}
  %0 = alu.add %a, %b : vector<4xf32>
  func.return
}

// -----

func.func @f(%a: !kernel.tile<2xf32>, %b: !kernel.tile<4xf32>) {
  // expected-error @+1 {{(C2) operands must have the same shape}}
  %0 = alu.add %a, %b : !kernel.tile<4xf32>
  func.return
}

// -----

func.func @f(%a: memref<2xf32>) {
  // expected-error @+1 {{(C2) operands cannot be buffers}}
  %0 = alu.neg %a : memref<2xf32>
  func.return
}

// -----

func.func @f(%a: f32, %b: i32) {
  // expected-error @+1 {{(C3) element types disagree}}
  %0 = alu.mul %a, %b : f32
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{(C3) element types disagree}}
  %0 = alu.select %a, %a, %a : f32
  func.return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{(C4) not defined on int32}}
  %0 = alu.exp %a : i32
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{(C5) cannot reinterpret float32 as int64}}
  %0 = alu.bitcast %a : i64
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{expected result types [i1], got [f32]}}
  %0 = alu.lt %a, %a : f32
  func.return
}
