// RUN: stepwell-opt %s -p 'tile{target=cuda}' --split-input-file --verify-diagnostics

// expected-error @+1 {{`axes` has 2 entries, and the kernel has 1 axes}}
kernel.func @k form=domain schedule={axes=[{}, {}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{the factors of axis 0 in `axes` must be positive}}
kernel.func @k form=domain schedule={axes=[{register=0}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{must be a power of two}}
kernel.func @k form=domain schedule={axes=[{lane=24}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{must be one of [1, 2, 4, 8]}}
kernel.func @k form=domain schedule={axes=[{vector=3}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{it takes 2048 threads, and a block on cuda has 1024}}
kernel.func @k form=domain schedule={axes=[{lane=2048}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{a thread holds 1000000 elements}}
kernel.func @k form=domain schedule={axes=[{register=1000000}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{`order` must name each of the axes [0] once, not [0, 0]}}
kernel.func @k form=domain schedule={axes=[{}] order=[0, 0]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{`outer` needs a contraction}}
kernel.func @k form=domain schedule={axes=[{}] instruction=outer} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{the kernel has no op at position 9}}
kernel.func @k form=domain schedule={axes=[{}] stages=[{value=9 copy=[{}] order=[0]}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{names an index}}
kernel.func @k form=domain schedule={axes=[{}] stages=[{value=0 copy=[{}] order=[0]}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{`copy` must divide the 4 elements along axis 0}}
kernel.func @k form=domain schedule={axes=[{lane=4}] stages=[{value=1 copy=[{register=3}] order=[0]}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{is fetched ahead}}
kernel.func @k form=domain schedule={axes=[{lane=4}] stages=[{value=1 copy=[{}] order=[0] depth=2}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{bytes of shared memory}}
kernel.func @k form=domain schedule={axes=[{}] stages=[{value=1 copy=[{}] order=[0] padding=100000}]} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{an epilogue needs an instruction}}
kernel.func @k form=domain schedule={axes=[{}] epilogue={axes=[{}]}} {
^bb0(%x: memref<64xf32>, %y: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  kernel.store %y[%i], %0
  kernel.end
}

// -----

// expected-error @+1 {{`mma` needs rows of 8 lanes}}
kernel.func @k form=domain schedule={axes=[{lane=8}, {lane=4}, {}] instruction=mma} {
^bb0(%a: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %a[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] precision=tf32 : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// -----

// expected-error @+1 {{`wgmma` needs its factors staged}}
kernel.func @k form=domain schedule={axes=[{subgroup=4 register=2 lane=8}, {lane=4 vector=2}, {lane=4 vector=2}] instruction=wgmma} {
^bb0(%a: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %a[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] precision=tf32 : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// -----

// expected-error @+1 {{a block must have only one tile of results}}
kernel.func @k form=domain schedule={axes=[{unroll=2 lane=8}, {lane=8}, {}] instruction=outer epilogue={axes=[{}, {}, {}] minor=[1, 0]}} {
^bb0(%a: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %a[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] precision=tf32 : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// -----

// expected-error @+1 {{is `single`, so it must be fetched one step ahead}}
kernel.func @k form=domain schedule={axes=[{}, {}, {}] instruction=outer stages=[{value=6 copy=[{}, {}, {}] order=[0, 2] single=true}]} {
^bb0(%a: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %a[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] precision=tf32 : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// -----

// expected-error @+1 {{is `bulk`, so it must be a `swizzled`}}
kernel.func @k form=domain schedule={axes=[{}, {}, {}] instruction=outer stages=[{value=6 copy=[{}, {}, {}] order=[0, 2] bulk=true}]} {
^bb0(%a: memref<4096xf32>, %c: memref<4096xf32>):
  %i = kernel.iota : !kernel.tile<64x1x1xi32>
  %j = kernel.iota : !kernel.tile<1x64x1xi32>
  %k = kernel.iota : !kernel.tile<1x1x64xi32>
  %ik = kernel.index %i, %k -> (%i * 64 + %k) : !kernel.tile<64x1x64xi32>
  %kj = kernel.index %j, %k -> (%j + %k * 64) : !kernel.tile<1x64x64xi32>
  %ij = kernel.index %i, %j -> (%i * 64 + %j) : !kernel.tile<64x64x1xi32>
  %0 = kernel.load %a[%ik] : !kernel.tile<64x1x64xf32>
  %1 = kernel.load %a[%kj] : !kernel.tile<1x64x64xf32>
  %zero = alu.constant 0.0 : !kernel.tile<64x64x1xf32>
  %2 = kernel.contract %0, %1, %zero axes=[2] precision=tf32 : !kernel.tile<64x64x1xf32>
  kernel.store %c[%ij], %2
  kernel.end
}

// -----

// expected-error @+1 {{reads that of value 1, so it must copy whole steps}}
kernel.func @k form=domain schedule={axes=[{lane=4}] stages=[{value=1 copy=[{}] order=[0]}, {value=2 copy=[{}] order=[0]}]} {
^bb0(%x: memref<64xf32>):
  %i = kernel.iota : !kernel.tile<64xi32>
  %0 = kernel.load %x[%i] : !kernel.tile<64xf32>
  %1 = alu.neg %0 : !kernel.tile<64xf32>
  kernel.store %x[%i], %1
  kernel.end
}
