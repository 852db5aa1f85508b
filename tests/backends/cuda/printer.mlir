// RUN: stepwell-opt %s -t cuda | filecheck %s

// CHECK-LABEL: // kernel_signed_sums_wrap<<<3, 64, 0>>>
// CHECK-NEXT:  extern "C" __global__ void __launch_bounds__(64) kernel_signed_sums_wrap(
// CHECK-NEXT:    const i8* __restrict__ b0,
// CHECK-NEXT:    i32* __restrict__ b1,
// CHECK-NEXT:    const i32 n0) {
// CHECK:       const i32 v1 = *(b0 + v0 + 4);
// CHECK-NEXT:  const i32 v2 = u32(v1) + u32(n0);
// CHECK-NEXT:  atomicMax(b1 + v0, v2);
kernel.func @signed_sums_wrap form=thread grid=3 threads=64 {
^bb0(%x: memref<68xi8>, %n: i32, %y: memref<64xi32>):
  %i = kernel.thread_id : i32
  %0 = kernel.load %x[%i + 4] : i32
  %1 = alu.add %0, %n : i32
  kernel.store %y[%i], %1 combine=max
  kernel.end
}

// CHECK-LABEL: // kernel_much_shared_memory<<<1, 1, 49168>>>
// CHECK:       extern __shared__ __align__(1024) u8 shared[];
// CHECK:       f32* const s0 = (f32*)(shared + 0);
// CHECK-NEXT:  i32* const s1 = (i32*)(shared + 16);
kernel.func @much_shared_memory form=thread {
  %0 = kernel.shared : memref<3xf32>
  %1 = kernel.shared : memref<12288xi32>
  kernel.end
}
