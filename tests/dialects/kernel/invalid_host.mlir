// One case for each constraint of the host program's ops.
// RUN: stepwell-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) ties [0] do not fit}}
  %0 = kernel.call @k %a ties=[0] : tensor<5xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{there is no kernel @k}}
  %0 = kernel.call @k %a ties=[-1] : tensor<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) expected buffers}}
  kernel.launch @k %a
  func.return
}

// -----

kernel.func @k form=thread {
  kernel.end
}
func.func @f(%a: memref<4xf32>) {
  // expected-error @+1 {{@k takes 0 arguments, but is given 1}}
  kernel.launch @k %a
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) expected buffers}}
  %0 = kernel.alloc : tensor<4xf32>
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C1) expected buffers}}
  %0 = kernel.data data="0x00" : i8
  func.return
}

// -----

func.func @f() {
  // expected-error @+1 {{(C2) expected 16 bytes, got 1}}
  %0 = kernel.data data="0x00" : memref<4xf32>
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>, %b: memref<4xf32>) {
  // expected-error @+1 {{(C1) expected buffers}}
  kernel.copy %a, %b
  func.return
}

// -----

func.func @f(%a: memref<4xf32>, %b: memref<4xi8>) {
  // expected-error @+1 {{(C2) cannot copy}}
  kernel.copy %a, %b
  func.return
}

// -----

func.func @f(%a: i32) {
  // expected-error @+1 {{(C1) expected buffers}}
  %0 = kernel.read %a : i1
  func.return
}

// -----

func.func @f(%a: memref<1xi64>) {
  // expected-error @+1 {{(C2) cannot branch on memref<1xi64>}}
  %0 = kernel.read %a : i1
  func.return
}

// -----

func.func @f(%a: tensor<4xf32>) {
  // expected-error @+1 {{(C1) expected buffers}}
  kernel.callback %a callee=f
  func.return
}

// -----

// expected-error @+1 {{@k must be defined once}}
kernel.func @k form=thread {
  kernel.end
}
kernel.func @k form=thread {
  kernel.end
}
