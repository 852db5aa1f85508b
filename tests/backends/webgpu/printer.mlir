// RUN: stepwell-opt %s -t wgsl | filecheck %s

// CHECK-LABEL: // kernel_large: 35001 x 2 workgroups
// CHECK-NEXT:  @binding(0) var<storage, read> b0_0: array<f32>;
// CHECK-NEXT:  @binding(1) var<storage, read> b0_1: array<f32>;
// CHECK-NEXT:  @binding(2) var<storage, read_write> b1: array<f32>;
// CHECK-NEXT:  @binding(3) var<uniform> scalars: array<vec4<i32>, 1>;
// CHECK:       let block = i32(group.x + group.y * 35001u);
// CHECK-NEXT:  if (block >= 70001) { return; }
// CHECK:       if (v0 < 33554432) {
// CHECK-NEXT:    r0 = b0_0[v0];
// CHECK-NEXT:  } else {
// CHECK-NEXT:    r0 = b0_1[(v0 - 33554432)];
kernel.func @large form=thread grid=70001 {
^bb0(%x: memref<50000000xf32>, %n: i32, %y: memref<70001xf32>):
  %block = kernel.block_id : i32
  %0 = kernel.load %x[%n + 4] : f32
  kernel.store %y[%block], %0
  kernel.end
}

// A store to one lane may write the whole vector, so the narrowest store sets the element type.
// CHECK-LABEL: // kernel_widths
// CHECK-NEXT:  b0: array<vec4<f32>>;
// CHECK-NEXT:  b1: array<f32>;
// CHECK-NEXT:  b2: array<atomic<u32>>;
// CHECK:       = b0[(thread >> 2u)][(thread & 3)];
// CHECK:       atomicCompareExchangeWeak(&b2[thread]
kernel.func @widths form=thread {
^bb0(%x: memref<7xf32>, %y: memref<7xf32>, %total: memref<1xf32>):
  %i = kernel.thread_id : i32
  %0 = kernel.load %x[%i] : vector<4xf32>
  %1 = kernel.load %x[%i + 0] : f32
  kernel.store %y[%i], %0
  kernel.store %y[%i + 4], %1
  kernel.store %total[%i], %1 combine=add
  kernel.end
}

// CHECK-LABEL: // kernel_constants_that_browsers_reject
// CHECK:       let zero = groups.z - 1u;
// CHECK:       = bitcast<f32>(0xff800000u | zero);
// CHECK:       = (-0x1.fffffe0000000p+127f);
// CHECK:       = thread / bitcast<i32>(bitcast<u32>(0i) | u32(zero));
kernel.func @constants_that_browsers_reject form=thread {
^bb0(%y: memref<2xf32>, %z: memref<1xi32>):
  %i = kernel.thread_id : i32
  %0 = alu.constant -inf : f32
  %1 = alu.constant -3.4028235e38 : f32
  %2 = alu.constant 0 : i32
  kernel.store %y[%i], %0
  kernel.store %y[%i + 1], %1
  %3 = alu.div %i, %2 : i32
  kernel.store %z[%i], %3
  kernel.end
}

// Registers are never of f16, so an access converts.
// CHECK-LABEL: // kernel_halves
// CHECK-NEXT:  enable f16;
// CHECK-NEXT:  b0: array<vec4<f16>>;
// CHECK-NEXT:  b1: array<f16>;
// CHECK:       let v0 = vec4<f32>(b0[(thread >> 2u)]);
// CHECK:       b1[thread] = f16(v0.x);
kernel.func @halves form=thread {
^bb0(%x: memref<7xf16>, %y: memref<7xf16>):
  %i = kernel.thread_id : i32
  %0 = kernel.load %x[%i] : vector<4xf32>
  %1 = kernel.load %x[%i] : f32
  kernel.store %y[%i], %0
  kernel.store %y[%i + 4], %1
  kernel.end
}
