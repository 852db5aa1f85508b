// Each of these is one launch, with no temporary, on every target.
// RUN: stepwell-opt %s -p lower-to-wat | filecheck %s
// RUN: stepwell-opt %s -p lower-to-wgsl | filecheck %s
// RUN: stepwell-opt %s -p lower-to-cuda | filecheck %s

// CHECK-LABEL: func.func @softmax
// CHECK-NEXT:  kernel.alloc
// CHECK-NEXT:  kernel.launch
// CHECK-NEXT:  func.return
func.func @softmax(%x: tensor<512x1000xf32>) -> tensor<512x1000xf32> {
  %max = tensor.reduce %x kind=max axes=[1] : tensor<512xf32>
  %maxes = tensor.broadcast %max axes=[0] : tensor<512x1000xf32>
  %shifted = alu.sub %x, %maxes : tensor<512x1000xf32>
  %weights = alu.exp %shifted : tensor<512x1000xf32>
  %sum = tensor.reduce %weights kind=add axes=[1] : tensor<512xf32>
  %sums = tensor.broadcast %sum axes=[0] : tensor<512x1000xf32>
  %y = alu.div %weights, %sums : tensor<512x1000xf32>
  func.return %y : tensor<512x1000xf32>
}

// CHECK-LABEL: func.func @layer_norm
// CHECK-NEXT:  kernel.alloc
// CHECK-NEXT:  kernel.launch
// CHECK-NEXT:  func.return
func.func @layer_norm(%x: tensor<512x768xf32>, %scale: tensor<768xf32>, %bias: tensor<768xf32>) -> tensor<512x768xf32> {
  %count = alu.constant 768.0 : tensor<512xf32>
  %epsilon = alu.constant 1.0e-05 : tensor<512xf32>
  %sum = tensor.reduce %x kind=add axes=[1] : tensor<512xf32>
  %mean = alu.div %sum, %count : tensor<512xf32>
  %means = tensor.broadcast %mean axes=[0] : tensor<512x768xf32>
  %centred = alu.sub %x, %means : tensor<512x768xf32>
  %squares = alu.mul %centred, %centred : tensor<512x768xf32>
  %spread = tensor.reduce %squares kind=add axes=[1] : tensor<512xf32>
  %variance = alu.div %spread, %count : tensor<512xf32>
  %padded = alu.add %variance, %epsilon : tensor<512xf32>
  %deviation = alu.sqrt %padded : tensor<512xf32>
  %deviations = tensor.broadcast %deviation axes=[0] : tensor<512x768xf32>
  %normal = alu.div %centred, %deviations : tensor<512x768xf32>
  %scales = tensor.broadcast %scale axes=[1] : tensor<512x768xf32>
  %biases = tensor.broadcast %bias axes=[1] : tensor<512x768xf32>
  %scaled = alu.mul %normal, %scales : tensor<512x768xf32>
  %y = alu.add %scaled, %biases : tensor<512x768xf32>
  func.return %y : tensor<512x768xf32>
}

// CHECK-LABEL: func.func @dense_layer
// CHECK-NEXT:  kernel.alloc
// CHECK-NEXT:  kernel.launch
// CHECK-NEXT:  func.return
func.func @dense_layer(%a: tensor<128x784xf32>, %b: tensor<784x512xf32>, %bias: tensor<512xf32>) -> tensor<128x512xf32> {
  %product = tensor.dot_general %a, %b lhs_contract=[1] rhs_contract=[0] : tensor<128x512xf32>
  %biases = tensor.broadcast %bias axes=[1] : tensor<128x512xf32>
  %sum = alu.add %product, %biases : tensor<128x512xf32>
  %zero = alu.constant 0.0 : tensor<128x512xf32>
  %y = alu.max %sum, %zero : tensor<128x512xf32>
  func.return %y : tensor<128x512xf32>
}

// CHECK-LABEL: func.func @attention
// CHECK-NEXT:  kernel.alloc
// CHECK-NEXT:  kernel.launch
// CHECK-NEXT:  func.return
func.func @attention(%0: tensor<32x8xf32>, %1: tensor<32x8xf32>, %2: tensor<32x8xf32>) -> tensor<32x8xf32> {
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
