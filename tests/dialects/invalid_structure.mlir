// What the verifier checks of every op, whatever its dialect.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @+1 {{%1 is not defined at this point}}
  %0 = alu.neg %1 : f32
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{operand 0 is not defined at this point}}
  %0 = "alu.neg"(%1) : (f32) -> f32
  %1 = alu.constant 1.0 : f32
  func.return
}

// -----

func.func @regions_capture_nothing(%a: tensor<f32>) {
  %0 = tensor.checkpoint : tensor<f32> {
    // expected-error @+1 {{operand 0 is not defined at this point}}
    tensor.yield %a
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{a region must end with a terminator}}
  tensor.checkpoint {
    %0 = alu.constant 1 : i32
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{a region may have only one block}}
  tensor.checkpoint {
    tensor.yield
  ^bb1:
    tensor.yield
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{sizes must be static}}
  %0 = tensor.empty : tensor<?xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{tensor<2xi7> is not a supported type}}
  %0 = tensor.empty : tensor<2xi7>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{memref<2x2xf32> is not a supported type}}
  %0 = kernel.alloc : memref<2x2xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{vector<2x2xi32> is not a supported type}}
  %0 = alu.constant 0 : vector<2x2xi32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{property 'axes' expected}}
  %0 = tensor.reverse %a : tensor<4xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{arith.constant is not registered}}
  %0 = arith.constant 0 : i32
  func.return
}

// -----

// expected-error @+1 {{a region may not be empty}}
func.func private @declared(tensor<f32>)
