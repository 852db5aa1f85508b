"""The WebGPU target: WGSL, run by wgpu or by a browser."""
