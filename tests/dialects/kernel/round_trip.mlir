// Every op of the dialect, with schedules, layouts and index formulas.
// RUN: grep -v -e '^ *//' -e '^$' %s > %t
// RUN: stepwell-opt %s | diff %t -
// RUN: stepwell-opt %s --print-op-generic --print-debuginfo | stepwell-opt | diff %t -

builtin.module {
  kernel.func @domain form=domain schedule={axes=[{serial=2 lane=8 peel=true}, {}] instruction=outer stages=[{value=3 copy=[{vector=4}, {}] order=[1, 0] depth=2}]} {
  ^bb0(%x: memref<32xf32>, %step: i32, %y: memref<4xf32>):
    %i = kernel.iota : !kernel.tile<4x1xi32>
    %j = kernel.iota : !kernel.tile<1x8xi32>
    %0 = kernel.index %i, %j -> (%i * 8 + %j) : !kernel.tile<4x8xi32>
    %1 = kernel.index %step, %j -> (-%step + floordiv(%j + 1, 2) * 3 - mod(%j, 3) - 5) : !kernel.tile<1x8xi32>
    %2 = kernel.index %step -> (min(max(%step, -1), 3)) : i32
    %3 = kernel.nonnegative %j -> (-%j + 6) : !kernel.tile<1x8xi1>
    %4 = kernel.load %x[%0] if %3 : !kernel.tile<4x8xf32>
    kernel.support %3 axis=1
    %5 = kernel.reduce %4 kind=max axes=[1] running=true : !kernel.tile<4x1xf32>
    %6 = kernel.contract %4, %4, %5 axes=[1] precision=tf32 : !kernel.tile<4x1xf32>
    %7 = kernel.broadcast %6 : !kernel.tile<4x8xf32>
    kernel.store %y[%i], %6
    kernel.end
  }

  kernel.func @tile form=tile grid=3 threads=4 {
  ^bb0(%y: memref<4xf32>):
    %i = kernel.iota : !kernel.tile<4x1xi32>
    %x = alu.constant 1.0 : !kernel.tile<4x8xf32>
    %0 = kernel.reduce %x kind=add axes=[1] layouts=([[r2, t2 by 2], [t2 by 1, v4]]) : !kernel.tile<4x1xf32>
    %1 = kernel.contract %x, %x, %0 axes=[1] instruction=outer layouts=([[t4 by 1], [r8]], [[t4 by 1], [r8]], [[t4 by 1], []]) : !kernel.tile<4x1xf32>
    kernel.store %y[%i], %1 layouts=([[t4 by 1], []])
    kernel.end
  }

  kernel.func @thread form=thread grid=3 threads=32 {
  ^bb0(%x: memref<64xui8>):
    %block = kernel.block_id : i32
    %thread = kernel.thread_id : i32
    %shared = kernel.shared : memref<64xi32>
    %mask = alu.lt %thread, %block : i1
    %0 = kernel.load %x[%thread + 4] : vector<2xi32>
    %1 = kernel.extract %0 lane=1 : i32
    %2 = kernel.shuffle %1 mask=16 : i32
    %3 = kernel.pack %1, %2 : vector<2xi32>
    %4 = kernel.fence %3 : vector<2xi32>
    kernel.barrier
    kernel.store %shared[%thread + 2], %3 if %mask combine=add
    kernel.end
  }

  kernel.func @matrices form=thread threads=128 {
  ^bb0(%x: memref<4096xui16>, %i: i32):
    %shared = kernel.shared swizzled=true phase=1 : memref<4096xui16>
    kernel.copy_async %shared, %i, %x, %i count=8 offsets=[0, 8]
    kernel.follow
    %signals = kernel.shared : memref<2xui64>
    kernel.arm %signals boxes=1
    kernel.copy_box %shared, %i, %x, %i, %signals, %i, %i, %i extents=[60, 50] stride=64 height=64
    kernel.await_boxes %signals, %i, %i
    kernel.commit_copies
    kernel.await_copies pending=1
    %a, %b, %c, %d = kernel.load_matrices %shared, %i transposed=true : ui32, ui32, ui32, ui32
    %products = kernel.multiply_pairs %i, %i : i32
    %quads = kernel.multiply_quads %i, %i, %products : i32
    %wide = kernel.widen %a : f32
    %sum = kernel.half %wide, %wide row=add : f32
    %word = kernel.narrow %wide, %wide format=bf16 : ui32
    %zero = alu.constant 0.0 : vector<2xf32>
    %0, %1 = kernel.mma %a, %b, %c, %d, %word, %word, %zero, %zero format=bf16 : vector<2xf32>, vector<2xf32>
    %2, %3 = kernel.warpgroup_mma %shared, %i, %shared, %i, %0, %1 format=f16 strides=[0, 64] : vector<2xf32>, vector<2xf32>
    %4, %5 = kernel.settle %2, %3 pending=1 : vector<2xf32>, vector<2xf32>
    kernel.end
  }

  func.func @calls(%x: tensor<32xf32>, %step: i32, %y: tensor<4xf32>) {
    %new = kernel.call @domain %x, %step ties=[-1] : tensor<4xf32>
    %updated = kernel.call @domain %x, %step, %y ties=[2] : tensor<4xf32>
    func.return
  }

  func.func @host(%x: memref<32xf32>, %step: i32) {
    %y = kernel.alloc arena=0 offset=256 : memref<4xf32>
    %flag = kernel.alloc : memref<1xi32>
    %two = kernel.data data="0x02000000" : memref<1xi32>
    kernel.copy %two, %flag
    scf.while () : () -> () {
      %more = kernel.read %flag threshold=2 : i1
      scf.condition(%more)
    } do {
      kernel.launch @domain %x, %step, %y
      kernel.callback %y, %flag callee=decide
      scf.yield
    }
    func.return
  }
}
