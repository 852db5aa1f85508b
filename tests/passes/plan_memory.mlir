// RUN: stepwell-opt %s -p 'plan-memory{target=wasm}' | filecheck %s --check-prefixes CHECK,SHARED
// RUN: stepwell-opt %s -p 'plan-memory{target=webgpu}' | filecheck %s --check-prefixes CHECK,APART

// CHECK-LABEL: @buffers_used_in_turn_share_a_place
// CHECK-NEXT:  kernel.alloc arena=0 : memref<256xf32>
// CHECK-NEXT:  kernel.alloc arena=0 : memref<256xf32>
func.func @buffers_used_in_turn_share_a_place(%x: memref<256xf32>) {
  %a = kernel.alloc : memref<256xf32>
  %b = kernel.alloc : memref<256xf32>
  kernel.copy %x, %a
  kernel.copy %a, %x
  kernel.copy %x, %b
  kernel.copy %b, %x
  func.return
}

// An offset is aligned. WebGPU cannot bind one buffer both to read and to write, so it gets two.
// CHECK-LABEL: @buffers_used_together_do_not
// CHECK-NEXT:  kernel.alloc arena=0 : memref<3xf32>
// SHARED-NEXT: kernel.alloc arena=0 offset=256 :
// APART-NEXT:  kernel.alloc arena=1 :
func.func @buffers_used_together_do_not(%x: memref<3xf32>) {
  %a = kernel.alloc : memref<3xf32>
  %b = kernel.alloc : memref<3xf32>
  kernel.copy %x, %a
  kernel.copy %a, %b
  kernel.copy %b, %x
  func.return
}

// The next step reads %a again, after this one has written %b.
// CHECK-LABEL: @a_use_in_a_loop_lasts_through_it
// CHECK-NEXT:  kernel.alloc arena=0 : memref<256xf32>
// SHARED:      kernel.alloc arena=0 offset=1024 :
// APART:       kernel.alloc arena=1 :
func.func @a_use_in_a_loop_lasts_through_it(%x: memref<256xf32>) {
  %a = kernel.alloc : memref<256xf32>
  kernel.copy %x, %a
  %zero = alu.constant 0 : i32
  %one = alu.constant 1 : i32
  %ten = alu.constant 10 : i32
  scf.for %i = %zero to %ten step %one : i32 {
    kernel.copy %a, %x
    %b = kernel.alloc : memref<256xf32>
    kernel.copy %x, %b
    kernel.copy %b, %x
  }
  func.return
}

// CHECK-LABEL: @a_result_is_in_no_arena
// CHECK-NEXT:  kernel.alloc : memref<256xf32>
func.func @a_result_is_in_no_arena(%x: memref<256xf32>) -> memref<256xf32> {
  %a = kernel.alloc : memref<256xf32>
  kernel.copy %x, %a
  func.return %a : memref<256xf32>
}
