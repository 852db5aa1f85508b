"""The WebAssembly back end: SIMD, threads, and the host program compiled into the module."""
