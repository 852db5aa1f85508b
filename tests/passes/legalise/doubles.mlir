// RUN: stepwell-opt %s -p 'legalise-types{target=cuda}' | filecheck %s
// RUN: not stepwell-opt %s -p 'legalise-types{target=webgpu}' 2>&1 | filecheck %s --check-prefix=REFUSED

// CHECK:        alu.exp {{.*}} : tensor<f64>
// REFUSED-NOT:  {{Traceback|internal}}
// REFUSED:      the webgpu device has no float64
// REFUSED-NEXT: hint: cast to float32
func.func @main(%x: tensor<f64>) -> tensor<f64> {
  %0 = alu.exp %x : tensor<f64>
  func.return %0 : tensor<f64>
}
