// One case for each constraint of the ops that make or move elements.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{(C1) expected 4 bytes, got 1}}
  %0 = tensor.dense data="0x00" : tensor<f32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected a string of hexadecimal bytes}}
  %0 = tensor.dense data="0xZZ" : tensor<i8>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{expected tensors, got [f32]}}
  %0 = tensor.empty : f32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) [1] are not distinct axes of a rank-1 tensor}}
  %0 = tensor.iota axis=1 : tensor<4xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C2) cannot count in bool}}
  %0 = tensor.iota axis=0 : tensor<4xi1>
  func.return
}

// -----

func.func @f(%a: tensor<4x6xf32>) {
  // expected-error @+1 {{(C1) axes [1, 0] are not increasing}}
  %0 = tensor.broadcast %a axes=[1, 0] : tensor<6x4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x6xf32>) {
  // expected-error @+1 {{(C2) cannot broadcast tensor<4x6xf32> to [4, 12]}}
  %0 = tensor.broadcast %a axes=[0, 1] : tensor<4x12xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x6xf32>) {
  // expected-error @+1 {{(C1) cannot reshape tensor<4x6xf32> to [25]}}
  %0 = tensor.reshape %a : tensor<25xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x6xf32>) {
  // expected-error @+1 {{(C1) [0, 0] is not a permutation}}
  %0 = tensor.transpose %a perm=[0, 0] : tensor<4x6xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x6xf32>) {
  // expected-error @+1 {{expected result types [tensor<6x4xf32>]}}
  %0 = tensor.transpose %a perm=[1, 0] : tensor<4x6xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4x6xf32>) {
  // expected-error @+1 {{(C1) start needs 2 entries}}
  %0 = tensor.slice %a start=[0] stop=[4, 6] step=[1, 1] : tensor<4x6xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C2) cannot slice}}
  %0 = tensor.slice %a start=[0] stop=[5] step=[1] : tensor<5xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) [0, 0] are not distinct axes}}
  %0 = tensor.reverse %a axes=[0, 0] : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) strides needs 1 entries}}
  %0 = tensor.windows %a sizes=[2] strides=[] dilations=[1] : tensor<3x2xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C2) sizes, strides and dilations must be positive}}
  %0 = tensor.windows %a sizes=[2] strides=[0] dilations=[1] : tensor<3x2xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{(C1) cannot pad tensor<4xf32> with tensor<i32>}}
  %0 = tensor.pad %a, %b low=[0] high=[0] interior=[0] : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{(C2) high needs 1 entries}}
  %0 = tensor.pad %a, %b low=[0] high=[] interior=[0] : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{(C3) cannot pad}}
  %0 = tensor.pad %a, %b low=[-5] high=[0] interior=[0] : tensor<0xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) there is nothing to concatenate}}
  %0 = tensor.concatenate axis=0 : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{(C2) cannot join}}
  %0 = tensor.concatenate %a, %b axis=0 : tensor<8xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{(C1) [1] are not distinct axes}}
  %0 = tensor.gather %a, %b axes=[1] sizes=[1] : tensor<1xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{(C2) expected one i32 tensor for each}}
  %0 = tensor.gather %a, %b axes=[0] sizes=[1] : tensor<1xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<i32>) {
  // expected-error @+1 {{(C3) a window of [5] does not fit}}
  %0 = tensor.gather %a, %b axes=[0] sizes=[5] : tensor<5xf32>
  func.return
}
