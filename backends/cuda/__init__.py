"""The CUDA target: header-free C++, compiled by NVRTC and run through the driver API."""
