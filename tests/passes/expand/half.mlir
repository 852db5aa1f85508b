// RUN: stepwell-opt %s -p 'lower-to-wgsl{arch=desktop}' | filecheck %s
// RUN: stepwell-opt %s -p lower-to-wgsl | filecheck %s --check-prefix=WEB

// With `shader-f16`, sums and products are the adapter's own. A quotient is rounded by its bits.
// CHECK:      %[[PRODUCT:.*]] = kernel.half {{.*}} row=mul
// CHECK-NEXT: %[[SUM:.*]] = kernel.half %[[PRODUCT]], {{.*}} row=add
// CHECK:      alu.div %[[SUM]]
// CHECK:      alu.round
// WEB-NOT:    kernel.half
func.func @main(%x: tensor<64xf16>, %y: tensor<64xf16>) -> tensor<64xf16> {
  %product = alu.mul %x, %y : tensor<64xf16>
  %sum = alu.add %product, %y : tensor<64xf16>
  %quotient = alu.div %sum, %x : tensor<64xf16>
  func.return %quotient : tensor<64xf16>
}
