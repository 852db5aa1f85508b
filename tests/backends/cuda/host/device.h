// Enough of CUDA's device side for a host compiler. A block's threads are coroutines.
#include <string.h>
#include <ucontext.h>

#define __device__ static
#define __forceinline__ inline
#define __global__
#define __launch_bounds__(...)
#define __shared__ thread_local
#define __align__(bytes) __attribute__((aligned(bytes)))
#define asm
#define volatile(...)

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
UNARY(sqrt) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(rint) UNARY(fabs) UNARY(exp) UNARY(exp2)
UNARY(expm1)
UNARY(log) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(tanh) UNARY(erf) UNARY(erfc)
BINARY(pow) BINARY(atan2) BINARY(fmod)
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define signbit __builtin_signbit
#define rsqrt(x) (1 / sqrt(x))
#define rsqrtf rsqrt
#define __fsub_rn(x, y) ((x) - (y))
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __clz(x) (x ? __builtin_clz(x) : 32)
#define __clzll(x) (x ? __builtin_clzll(x) : 64)

template <typename T> T max(T a, T b) { return a < b ? b : a; }
template <typename T> T min(T a, T b) { return a < b ? a : b; }
template <typename T> void atomicAdd(T* p, T x) { *p += x; }
template <typename T> void atomicAnd(T* p, T x) { *p &= x; }
template <typename T> void atomicOr(T* p, T x) { *p |= x; }
template <typename T> void atomicXor(T* p, T x) { *p ^= x; }
template <typename T> void atomicMax(T* p, T x) { *p = max(*p, x); }
template <typename T> void atomicMin(T* p, T x) { *p = min(*p, x); }
template <typename T> T atomicCAS(T* p, T old, T x) { return __sync_val_compare_and_swap(p, old, x); }

extern "C" { thread_local __align__(16) unsigned char shared[227 << 10]; }
static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, contexts[1024];
static char stacks[1024][1 << 16];
static void** arguments;
static bool running[1024];

static void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }

template <typename T> T __shfl_xor_sync(unsigned, T x, int mask) {
  static T posted[1024];
  posted[threadIdx.x] = x;
  __syncthreads();
  x = posted[threadIdx.x ^ mask];
  __syncthreads();
  return x;
}

template <typename... T> constexpr int arity(void (*)(T...)) { return sizeof...(T); }

template <typename... T> void apply(void (*kernel)(T...)) {
  struct Call { Call(void (*kernel)(T...), T... values) { kernel(values...); } };
  void** next = arguments;
  Call{kernel, *(T*)*next++...};  // Braces evaluate from left to right.
  running[threadIdx.x] = false;
}

template <auto kernel, bool waits> void run(unsigned grid, unsigned threads, void** given) {
  void (*body)() = [] { apply(kernel); };
  unsigned& t = threadIdx.x;
  arguments = given;
  for (blockIdx.x = 0; blockIdx.x < grid; blockIdx.x++) {
    for (t = 0; t < threads; t++) {
      if (!waits) { body(); continue; }
      running[t] = true;
      getcontext(&contexts[t]);
      contexts[t].uc_stack = {.ss_sp = stacks[t], .ss_size = sizeof stacks[t]};
      contexts[t].uc_link = &scheduler;
      makecontext(&contexts[t], body, 0);
    }
    while (memchr(running, true, threads))
      for (t = 0; t < threads; t++)
        if (running[t]) swapcontext(&scheduler, &contexts[t]);
  }
}

struct Entry { void (*run)(unsigned, unsigned, void**); int arity; };
#define ENTRY(kernel, waits) Entry entry_##kernel = {run<kernel, waits>, arity(kernel)};
