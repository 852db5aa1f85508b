// RUN: stepwell-opt %s -p 'hoist-loads{target=cuda}' | filecheck %s --check-prefixes=CHECK,CUDA
// RUN: stepwell-opt %s -p 'hoist-loads{target=webgpu}' | filecheck %s --check-prefixes=CHECK,WEB

// Only the weights are never written, and only CUDA's kernels overlap.
// CHECK-LABEL: kernel.func @small
// CUDA:        kernel.load %weights
// CUDA-NEXT:   kernel.follow
// CHECK-NOT:   kernel.follow
// CHECK:       kernel.load %x
// CHECK-NEXT:  kernel.store %y
// WEB-NEXT:    kernel.load %weights
// CHECK-NEXT:  kernel.load %state
// CHECK-NEXT:  kernel.barrier
// CHECK-NEXT:  kernel.load %y
kernel.func @small form=thread threads=32 {
^bb0(%x: memref<32xf32>, %weights: memref<32xf32>, %state: memref<32xf32>, %y: memref<32xf32>):
  %t = kernel.thread_id : i32
  %0 = kernel.load %x[%t] : f32
  kernel.store %y[%t], %0
  kernel.barrier
  %1 = kernel.load %weights[%t] : f32
  %2 = kernel.load %state[%t] : f32
  %3 = kernel.load %y[%t] : f32
  %4 = alu.fma %1, %2, %3 : f32
  kernel.store %state[%t], %4
  kernel.end
}

// Its blocks hide each other's waits, and have no registers to spare.
// CHECK-LABEL: kernel.func @large
// CHECK-NOT:   kernel.follow
// CHECK:       kernel.barrier
// CHECK-NEXT:  kernel.load
kernel.func @large form=thread grid=4096 threads=256 {
^bb0(%weights: memref<32xf32>, %y: memref<32xf32>):
  %zero = alu.constant 0 : i32
  kernel.barrier
  %0 = kernel.load %weights[%zero] : f32
  kernel.store %y[%zero], %0 combine=add
  kernel.end
}

func.func @main(%x: memref<32xf32>, %weights: memref<32xf32>, %state: memref<32xf32>, %y: memref<32xf32>) {
  kernel.launch @large %weights, %x
  kernel.launch @small %x, %weights, %state, %y
  func.return
}
