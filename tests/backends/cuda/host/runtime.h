// Enough of CUDA's runtime API for a launcher to run on the host. It follows device.h.
#include <stdlib.h>

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = void*;

Entry* entry_of(const void* kernel);

cudaError_t cudaLaunchKernel(const void* kernel, unsigned grid, unsigned threads, void** given, int, void*) {
  entry_of(kernel)->run(grid, threads, given);
  return cudaSuccess;
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, int, void*) {
  memcpy(to, from, bytes);
  return cudaSuccess;
}
cudaError_t cudaMalloc(void** memory, size_t bytes) { *memory = malloc(bytes); return cudaSuccess; }
cudaError_t cudaGetSymbolAddress(void** address, void* symbol) { *address = symbol; return cudaSuccess; }
cudaError_t cudaFuncSetAttribute(const void*, int, int) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(void*) { return cudaSuccess; }
