// RUN: stepwell-opt %s -p 'tile{target=cuda}' | filecheck %s --check-prefix=TILE
// RUN: stepwell-opt %s -p 'tile{target=cuda},distribute{target=cuda}' | filecheck %s

// One thread's barriers last until `distribute`, since a merged launch may give it a larger block.

// TILE:        kernel.barrier
// CHECK-LABEL: @staged form=thread
// CHECK-NOT:   kernel.barrier
kernel.func @staged form=domain schedule={axes=[{register=4}] stages=[{value=1 copy=[{}] order=[0]}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}
