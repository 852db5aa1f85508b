// RUN: stepwell-opt %s --split-input-file -p 'fuse{target=cuda},stream-softmax{target=cuda}' | filecheck %s

// Causal attention skips masked scores, runs its maximum, and divides after the last contraction.
// CHECK-LABEL: kernel.func
// CHECK:       %[[TEST:.*]] = kernel.nonnegative
// CHECK:       kind=max axes=[2] running=true
// CHECK:       %[[WEIGHTS:.*]] = alu.exp %
// CHECK:       %[[TOTAL:.*]] = kernel.contract %[[WEIGHTS]],
// CHECK:       alu.mul %[[TOTAL]],
// CHECK:       kernel.support %[[TEST]] axis=2
// CHECK-NOT:   kernel.func
// CHECK:       func.func @causal
func.func @causal(%0: tensor<32x8xf32>, %1: tensor<32x8xf32>, %2: tensor<32x8xf32>) -> tensor<32x8xf32> {
  %3 = tensor.dot_general %0, %1 lhs_contract=[1] rhs_contract=[1] : tensor<32x32xf32>
  %4 = tensor.iota axis=0 : tensor<32xi32>
  %5 = tensor.broadcast %4 axes=[1] : tensor<32x32xi32>
  %6 = tensor.broadcast %4 axes=[0] : tensor<32x32xi32>
  %7 = alu.le %5, %6 : tensor<32x32xi1>
  %8 = alu.constant -inf : tensor<32x32xf32>
  %9 = alu.select %7, %3, %8 : tensor<32x32xf32>
  %11 = tensor.reduce %9 kind=max axes=[1] : tensor<32xf32>
  %12 = tensor.broadcast %11 axes=[0] : tensor<32x32xf32>
  %13 = alu.sub %9, %12 : tensor<32x32xf32>
  %14 = alu.exp %13 : tensor<32x32xf32>
  %15 = tensor.reduce %14 kind=add axes=[1] : tensor<32xf32>
  %16 = alu.constant 1.0 : tensor<32xf32>
  %17 = alu.div %16, %15 : tensor<32xf32>
  %18 = tensor.broadcast %17 axes=[0] : tensor<32x32xf32>
  %19 = alu.mul %14, %18 : tensor<32x32xf32>
  %20 = tensor.dot_general %19, %2 lhs_contract=[1] rhs_contract=[0] : tensor<32x8xf32>
  func.return %20 : tensor<32x8xf32>
}

// -----

// A small fill is a score like any other, and these sums are not proportional to exp(-max).
// CHECK-LABEL: kernel.func
// CHECK-NOT:   running
// CHECK-NOT:   kernel.support
// CHECK:       func.func @squared
func.func @squared(%0: tensor<32x8xf32>, %1: tensor<32x8xf32>, %2: tensor<32x8xf32>) -> tensor<32x8xf32> {
  %3 = tensor.dot_general %0, %1 lhs_contract=[1] rhs_contract=[1] : tensor<32x32xf32>
  %4 = tensor.iota axis=0 : tensor<32xi32>
  %5 = tensor.broadcast %4 axes=[1] : tensor<32x32xi32>
  %6 = tensor.broadcast %4 axes=[0] : tensor<32x32xi32>
  %7 = alu.le %5, %6 : tensor<32x32xi1>
  %8 = alu.constant -3.0 : tensor<32x32xf32>
  %9 = alu.select %7, %3, %8 : tensor<32x32xf32>
  %11 = tensor.reduce %9 kind=max axes=[1] : tensor<32xf32>
  %12 = tensor.broadcast %11 axes=[0] : tensor<32x32xf32>
  %13 = alu.sub %9, %12 : tensor<32x32xf32>
  %square = alu.mul %13, %13 : tensor<32x32xf32>
  %14 = alu.exp %square : tensor<32x32xf32>
  %15 = tensor.reduce %14 kind=add axes=[1] : tensor<32xf32>
  %16 = alu.constant 1.0 : tensor<32xf32>
  %17 = alu.div %16, %15 : tensor<32xf32>
  %18 = tensor.broadcast %17 axes=[0] : tensor<32x32xf32>
  %19 = alu.mul %14, %18 : tensor<32x32xf32>
  %20 = tensor.dot_general %19, %2 lhs_contract=[1] rhs_contract=[0] : tensor<32x8xf32>
  func.return %20 : tensor<32x8xf32>
}
