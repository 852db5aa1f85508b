// A stand-in for cuBLASLt, which NVIDIA's real bindings call. It multiplies column-major matrices
// on the stand-in driver's streams, and refuses what the library would refuse or get wrong.
#include <dlfcn.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#pragma GCC optimize("O2")

enum { OK = 0, INVALID = 7, NOT_SUPPORTED = 15 };
enum { F32 = 0, F16 = 2, BF16 = 14 };
enum { EXACT = 68, FAST_BF16 = 75, FAST_TF32 = 77 };
#define NEED(condition) if (!(condition)) return INVALID

struct Layout { int type; uint64_t rows, columns; int64_t leading; int32_t batch = 1; int64_t stride = 0; };
struct Operation { int compute; int32_t transposes[2]; };
struct Preference { uint64_t workspace = 0; uint32_t schemes = 7, alignments[4] = {256, 256, 256, 256}; };
struct Choice { union { Preference algorithm; uint64_t opaque[8]; }; size_t workspace; int state; };
struct Call { Operation operation; char* data[3]; Layout layouts[3]; };

template <typename T> static int set(T& field, const void* value, size_t size) {
  NEED(size == sizeof field);
  memcpy(&field, value, size);
  return OK;
}

static float rounded(float x, int dropped) {
  uint32_t bits;
  memcpy(&bits, &x, 4);
  bits = (bits + (1 << dropped - 1) - 1 + (bits >> dropped & 1)) >> dropped << dropped;
  memcpy(&x, &bits, 4);
  return x;
}

static char* element(const Call& call, int which, int64_t batch, int64_t row, int64_t column) {
  const Layout& layout = call.layouts[which];
  const bool is_transposed = which < 2 && call.operation.transposes[which];
  const int64_t index = is_transposed ? column + row * layout.leading : row + column * layout.leading;
  return call.data[which] + (batch * layout.stride + index) * (layout.type == F32 ? 4 : 2);
}

static float factor(const Call& call, int which, int64_t batch, int64_t row, int64_t column) {
  const char* place = element(call, which, batch, row, column);
  const int type = call.layouts[which].type, compute = call.operation.compute;
  float x = 0;
  if (type == F16) return *(_Float16*)place;
  type == BF16 ? memcpy((char*)&x + 2, place, 2) : memcpy(&x, place, 4);
  return compute == EXACT ? x : rounded(x, compute == FAST_TF32 ? 13 : 16);
}

static void multiply(void* data) {
  const Call& call = *(Call*)data;
  const Layout &left = call.layouts[0], &result = call.layouts[2];
  const int64_t depth = call.operation.transposes[0] ? left.rows : left.columns;
  for (int64_t b = 0; b < result.batch; b++)
    for (int64_t i = 0; i < result.rows; i++)
      for (int64_t j = 0; j < result.columns; j++) {
        float sum = 0;
        for (int64_t k = 0; k < depth; k++) sum += factor(call, 0, b, i, k) * factor(call, 1, b, k, j);
        char* place = element(call, 2, b, i, j);
        if (result.type == F32) *(float*)place = sum;
        if (result.type == F16) *(_Float16*)place = sum;
        if (result.type == BF16) memcpy(place, (char*)&(sum = rounded(sum, 16)) + 2, 2);
      }
}

static int check(Operation* operation, Layout* a, Layout* b, Layout* c, Layout* d) {
  const auto [is_a, is_b] = operation->transposes;
  NEED((is_a ? a->columns : a->rows) == d->rows && (is_b ? b->rows : b->columns) == d->columns);
  NEED((is_a ? a->rows : a->columns) == (is_b ? b->columns : b->rows));
  NEED(c == d && a->batch == d->batch && b->batch == d->batch);
  NEED(a->leading >= a->rows && b->leading >= b->rows && d->leading >= d->rows);
  const bool is_typed = a->type == b->type && (d->type == a->type || d->type == F32);
  return is_typed && (operation->compute == EXACT || a->type == F32) ? OK : NOT_SUPPORTED;
}

extern "C" {
int cublasLtCreate(void** handle) { *handle = new int; return OK; }
size_t cublasLtGetVersion() { return 130000; }
const char* cublasLtGetStatusName(int) { return "CUBLAS_STATUS"; }
const char* cublasLtGetStatusString(int) { return "refused by the stand-in"; }

int cublasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns, int64_t leading) {
  *layout = new Layout{type, rows, columns, leading};
  return OK;
}
int cublasLtMatrixLayoutSetAttribute(Layout* layout, int key, const void* value, size_t size) {
  return key == 5 ? set(layout->batch, value, size) : key == 6 ? set(layout->stride, value, size) : INVALID;
}
int cublasLtMatmulDescCreate(Operation** operation, int compute, int scale) {
  NEED(scale == F32 && (compute == EXACT || compute == FAST_BF16 || compute == FAST_TF32));
  *operation = new Operation{compute};
  return OK;
}
int cublasLtMatmulDescSetAttribute(Operation* operation, int key, const void* value, size_t size) {
  return key == 3 || key == 4 ? set(operation->transposes[key - 3], value, size) : INVALID;
}
int cublasLtMatmulPreferenceCreate(Preference** preference) { *preference = new Preference; return OK; }
int cublasLtMatmulPreferenceDestroy(Preference* preference) { delete preference; return OK; }
int cublasLtMatmulPreferenceSetAttribute(Preference* preference, int key, const void* value, size_t size) {
  if (key >= 5 && key <= 8) return set(preference->alignments[key - 5], value, size);
  return key == 1 ? set(preference->workspace, value, size) : key == 3 ? set(preference->schemes, value, size) : INVALID;
}

int cublasLtMatmulAlgoGetHeuristic(void*, Operation* operation, Layout* a, Layout* b, Layout* c, Layout* d,
                                   Preference* preference, int, Choice* choices, int* count) {
  NEED(!(preference->schemes & ~2));  // The others would sum in the result's type.
  choices->algorithm = *preference;
  choices->state = OK;
  *count = 1;
  return check(operation, a, b, c, d);
}

int cublasLtMatmul(void*, Operation* operation, float* alpha, char* A, Layout* a, char* B, Layout* b, float* beta,
                   char* C, Layout* c, char* D, Layout* d, Preference* algorithm, char* workspace, size_t size,
                   void* stream) {
  NEED(*alpha == 1 && *beta == 0 && check(operation, a, b, c, d) == OK);
  NEED(workspace && uintptr_t(workspace) % 256 == 0 && size >= algorithm->workspace);
  char* operands[] = {A, B, C, D};
  for (int i = 0; i < 4; i++) NEED(uintptr_t(operands[i]) % algorithm->alignments[i] == 0);
  auto launch = (int (*)(void*, void (*)(void*), void*))dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuLaunchHostFunc");
  NEED(launch(stream, multiply, new Call{*operation, {A, B, D}, {*a, *b, *d}}) == 0);
  return OK;
}
}
