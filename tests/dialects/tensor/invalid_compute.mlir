// One case for each constraint of the ops that combine elements.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) [-1] are not distinct axes}}
  %0 = tensor.reduce %a kind=add axes=[-1] : tensor<f32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C2) cannot combine elements of float32 by `xor`}}
  %0 = tensor.reduce %a kind=xor axes=[0] : tensor<f32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) [1] are not distinct axes}}
  %0 = tensor.cumulative %a kind=add axis=1 : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C2) cannot combine elements of float32 by `sub`}}
  %0 = tensor.cumulative %a kind=sub axis=0 : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4x6xf32>) {
  // expected-error @+1 {{(C1) shapes differ}}
  %0, %1 = tensor.sort %a, %b axis=0 keys=1 : tensor<4xf32>, tensor<4x6xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C2) cannot sort by the first 0}}
  %0 = tensor.sort %a axis=0 keys=0 : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xi32>) {
  // expected-error @+1 {{(C1) cannot multiply}}
  %0 = tensor.dot_general %a, %b lhs_contract=[0] rhs_contract=[0] : tensor<f32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{(C2) precision `low`}}
  %0 = tensor.dot_general %a, %b lhs_contract=[0] rhs_contract=[0] precision=low : tensor<f32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{(C3) [1] are not distinct axes}}
  %0 = tensor.dot_general %a, %b lhs_contract=[0] rhs_contract=[1] : tensor<f32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4x6xf32>) {
  // expected-error @+1 {{(C4) axes}}
  %0 = tensor.dot_general %a, %b lhs_contract=[0] rhs_contract=[1] : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<1x1x2x3xf32>, %b: tensor<1x1x2x3xf32>) {
  // expected-error @+1 {{(C1) cannot multiply}}
  %0 = tensor.conv %a, %b strides=[1] low=[0] high=[0] input_dilations=[1] dilations=[1] : tensor<1x1x1x1xi32>
  func.return
}

// -----

func.func @f(%a: tensor<1x1x2x3xf32>, %b: tensor<1x1x2x3xf32>) {
  // expected-error @+1 {{(C2) precision `low`}}
  %0 = tensor.conv %a, %b strides=[1] low=[0] high=[0] input_dilations=[1] dilations=[1] precision=low : tensor<1x1x1x1xf32>
  func.return
}

// -----

func.func @f(%a: tensor<1x1x2x3xf32>, %b: tensor<1x1x5x3xf32>) {
  // expected-error @+1 {{(C3) cannot convolve}}
  %0 = tensor.conv %a, %b strides=[1] low=[0] high=[0] input_dilations=[1] dilations=[1] : tensor<1x1x1x1xf32>
  func.return
}

// -----

func.func @f(%a: tensor<1x1x2x3xf32>, %b: tensor<1x1x2x3xf32>) {
  // expected-error @+1 {{(C4) strides needs 1 entries}}
  %0 = tensor.conv %a, %b strides=[1, 1] low=[0] high=[0] input_dilations=[1] dilations=[1] : tensor<1x1x1x1xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<i32>) {
  // expected-error @+1 {{(C1) [1] are not distinct axes}}
  %0 = tensor.scatter %a, %b, %c axes=[1] kind=set : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{(C2) expected one i32 tensor for each}}
  %0 = tensor.scatter %a, %b axes=[0] kind=set : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<5xf32>, %c: tensor<i32>) {
  // expected-error @+1 {{(C3) a window of [5] does not fit}}
  %0 = tensor.scatter %a, %b, %c axes=[0] kind=set : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<2xi32>, %c: tensor<i32>) {
  // expected-error @+1 {{(C4) expected updates of tensor<2xf32>}}
  %0 = tensor.scatter %a, %b, %c axes=[0] kind=set : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<i32>) {
  // expected-error @+1 {{(C5) cannot combine}}
  %0 = tensor.scatter %a, %b, %c axes=[0] kind=and : tensor<4xf32>
  func.return
}
