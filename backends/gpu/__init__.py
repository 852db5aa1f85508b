"""What the WebGPU and CUDA targets share: a printer of C-like code, a pool, a plan runner."""
