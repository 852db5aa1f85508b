// RUN: stepwell-opt %s --split-input-file --verify-diagnostics -p simplify | filecheck %s

// CHECK-LABEL: func.func @main(%{{.*}}: tensor<2x3xi64>) -> tensor<2xi64>
// CHECK:       tensor.reduce %{{.*}} kind=add axes=[1] : tensor<2xi64>
"func.func"() <{sym_name = "main"}> ({
^bb0(%x: tensor<2x3xi64>):
  %zero = "stablehlo.constant"() <{value = dense<0> : tensor<i64>}> : () -> tensor<i64>
  %sum = "stablehlo.reduce"(%x, %zero) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<i64>, %b: tensor<i64>):
    %c = "stablehlo.add"(%a, %b) : (tensor<i64>, tensor<i64>) -> tensor<i64>
    "stablehlo.return"(%c) : (tensor<i64>) -> ()
  }) : (tensor<2x3xi64>, tensor<i64>) -> tensor<2xi64>
  "func.return"(%sum) : (tensor<2xi64>) -> ()
}) : () -> ()

// -----

// CHECK-LABEL: func.func @main
// CHECK:       alu.tanh
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.tanh %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error {{stablehlo.infeed}}
"func.func"() <{sym_name = "main"}> ({
  %0 = "stablehlo.infeed"() : () -> tensor<4xf32>
  "func.return"(%0) : (tensor<4xf32>) -> ()
}) : () -> ()
