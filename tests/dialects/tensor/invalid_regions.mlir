// One case for each constraint of loops, branches and the ops that steer differentiation.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C1) the counts do not fit 1 operands}}
  tensor.scan %a length=1 consts=1 carries=1 {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C2) expected sequences of length 3}}
  tensor.scan %a length=3 consts=0 carries=0 {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C3) the body must take [tensor<f32>]}}
  tensor.scan %a length=4 consts=0 carries=0 {
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C4) the body must yield [tensor<f32>] first}}
  %0 = tensor.scan %a length=4 consts=0 carries=1 : tensor<f32> {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<i1>) {
  // expected-error @+1 {{(C1) both regions must take}}
  %0 = tensor.while %a consts=0 : tensor<i1> {
  ^bb0(%x: tensor<i1>):
    tensor.yield %x
  } {
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C2) the condition must be}}
  %0 = tensor.while %a consts=0 : tensor<f32> {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  }
  func.return
}

// -----

func.func @f(%a: tensor<i1>) {
  // expected-error @+1 {{(C3) the body must yield []}}
  tensor.while %a consts=1 {
  ^bb0(%x: tensor<i1>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<i1>):
    tensor.yield %x
  }
  func.return
}

// -----

func.func @f(%a: tensor<i1>) {
  // expected-error @+1 {{(C1) the index must be}}
  tensor.cond %a {
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<i32>) {
  // expected-error @+1 {{(C2) every branch must take}}
  tensor.cond %a
  func.return
}

// -----

func.func @f(%a: tensor<i32>, %b: tensor<f32>) {
  // expected-error @+1 {{(C3) the branches' results differ}}
  tensor.cond %a, %b {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C1) the body must take [i32, tensor<f32>]}}
  tensor.for %a count=2 consts=1 {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C2) the body must yield [tensor<f32>]}}
  %0 = tensor.for %a count=2 consts=0 : tensor<f32> {
  ^bb0(%i: i32, %x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<i32>) {
  // expected-error @+1 {{(C1) expected i32, got tensor<i32>}}
  %0 = tensor.counter %a : tensor<i32>
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{expected tensors}}
  tensor.callback %a callee=f
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{expected tensors}}
  %0 = tensor.stop_gradient %a : f32
  func.return
}

// -----

func.func @f(%a: f32) {
  // expected-error @+1 {{expected tensors}}
  %0 = tensor.opaque %a : f32
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C1) the body must take}}
  tensor.checkpoint %a {
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C1) consts does not fit 1 operands}}
  tensor.custom_jvp %a consts=2 {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C2) the rule must map}}
  %0 = tensor.custom_jvp %a : tensor<f32> {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C1) the body must take}}
  %0 = tensor.custom_vjp %a : tensor<f32> {
    tensor.yield
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C2) forward must map}}
  %0 = tensor.custom_vjp %a : tensor<f32> {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C3) backward must map}}
  %0 = tensor.custom_vjp %a : tensor<f32> {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield %x
  } {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C1) backward must take}}
  tensor.custom_linear %a consts=1 {
    tensor.yield
  }
  func.return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @+1 {{(C2) backward must yield}}
  %0 = tensor.custom_linear %a : tensor<f32> {
  ^bb0(%x: tensor<f32>):
    tensor.yield
  }
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C2) cannot save `sums`}}
  tensor.checkpoint saves=sums {
    tensor.yield
  }
  func.return
}
