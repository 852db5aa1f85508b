// RUN: stepwell-opt %s -p 'merge-launches{target=cuda}' | filecheck %s
// RUN: stepwell-opt %s -p 'prefetch{target=cuda}' | filecheck %s --check-prefix=PREFETCH

// PREFETCH: kernel.func @small form=tile grid=4 threads=64 {
kernel.func @small form=tile grid=4 threads=64 {
^bb0(%x: memref<256xf32>, %y: memref<256xf32>):
  %block = kernel.block_id : i32
  %lane = kernel.iota : !kernel.tile<64xi32>
  %i = kernel.index %block, %lane -> (%block * 64 + %lane) : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0 layouts=([[t64 by 1]])
  kernel.end
}

// PREFETCH: kernel.func @large form=tile grid=4096 threads=64 {
kernel.func @large form=tile grid=4096 threads=64 {
^bb0(%x: memref<262144xf32>, %y: memref<262144xf32>):
  %block = kernel.block_id : i32
  %lane = kernel.iota : !kernel.tile<64xi32>
  %i = kernel.index %block, %lane -> (%block * 64 + %lane) : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0 layouts=([[t64 by 1]])
  kernel.end
}

// Only an argument of the program that is read whole, and for the first time, is prefetched.
// PREFETCH: kernel.func @lookup form=tile threads=64 prefetched=[0] {
kernel.func @lookup form=tile threads=64 {
^bb0(%indices: memref<256xi32>, %table: memref<256xf32>, %y: memref<256xf32>):
  %i = kernel.iota : !kernel.tile<256xi32>
  %0 = kernel.load %indices[%i] : !kernel.tile<256xi32>
  %1 = kernel.index %0 -> (mod(%0, 256)) : !kernel.tile<256xi32>
  %2 = kernel.load %table[%1] : !kernel.tile<256xf32>
  kernel.store %y[%i], %2 layouts=([[r4, t64 by 1]])
  kernel.end
}

// CHECK:       kernel.func @[[MERGED:.*]] form=tile grid=5 threads=64
// CHECK-LABEL: func.func @independent
// CHECK-NEXT:  kernel.launch @[[MERGED]]
// CHECK-NEXT:  func.return
func.func @independent(%i: memref<256xi32>, %x: memref<256xf32>, %y: memref<256xf32>, %z: memref<256xf32>) {
  kernel.launch @lookup %i, %x, %y
  kernel.launch @small %x, %z
  func.return
}

// CHECK-LABEL: func.func @dependent
// CHECK-NEXT:  kernel.launch @small
// CHECK-NEXT:  kernel.launch @small
// CHECK-NEXT:  kernel.launch @small
func.func @dependent(%x: memref<256xf32>, %y: memref<256xf32>, %z: memref<256xf32>) {
  kernel.launch @small %x, %y
  kernel.launch @small %y, %z
  kernel.launch @small %x, %y
  func.return
}

// CHECK-LABEL: func.func @large_enough
// CHECK-NEXT:  kernel.launch @large
// CHECK-NEXT:  kernel.launch @large
func.func @large_enough(%x: memref<262144xf32>, %y: memref<262144xf32>, %z: memref<262144xf32>) {
  kernel.launch @large %x, %y
  kernel.launch @large %x, %z
  func.return
}
