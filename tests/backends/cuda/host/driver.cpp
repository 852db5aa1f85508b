// A stand-in for libcuda, which runs on the host what `plugin.py` builds from our CUDA source.
// NVIDIA's real bindings call it, and it refuses what the real driver would refuse.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <functional>
#include <string>
#include <vector>

enum { OK = 0, INVALID = 1, OUT_OF_MEMORY = 2, NO_CONTEXT = 201, NOT_FOUND = 500 };
#define NEED(condition) if (!(condition)) return INVALID
#define IN_CONTEXT if (!current) return NO_CONTEXT

struct Entry { void (*run)(unsigned grid, unsigned threads, void** arguments); int arity; };
struct Function { Entry* entry; unsigned shared_limit = 0; };
struct Launch { Function* function; unsigned grid[3], block[3], shared; void** arguments; };
struct Copy {
  struct { size_t x, y, z, level; int type; void* host; char* device; void* rest[4]; } from, to;
  size_t width, height, depth;
};
struct Edge { unsigned char from_port, to_port, type, reserved[5]; };
using Calls = std::vector<std::function<void()>>;
struct Node { Launch launch; std::vector<uint64_t> values; Copy copy; size_t position; Calls calls; };
struct Graph { std::vector<Node*> nodes; size_t edges = 0; Calls calls; };
struct Stream { Graph* captured; };
using Executable = std::vector<Node>;

static thread_local void* current;
static int context;

static int set(Node& node, const Launch& launch) {
  NEED(launch.shared <= launch.function->shared_limit && launch.block[0] <= 1024);
  NEED(launch.grid[1] * launch.grid[2] * launch.block[1] * launch.block[2] == 1);
  node.launch = launch;
  node.values.clear();
  for (int i = 0; i < launch.function->entry->arity; i++)
    node.values.push_back(*(uint64_t*)launch.arguments[i]);
  return OK;
}

static int set(Node& node, const Copy& copy) {
  NEED(copy.from.type == 2 && copy.to.type == 2 && copy.height == 1 && copy.depth == 1);
  node.copy = copy;
  return OK;
}

static int set(Node& node, const Graph& child) {
  NEED(child.nodes.empty() && !child.calls.empty());
  NEED(node.calls.empty() || node.calls.size() == child.calls.size());
  node.calls = child.calls;
  return OK;
}

static void run(Node& node) {
  for (auto& call : node.calls) call();
  if (!node.calls.empty()) return;
  if (!node.launch.function) return (void)memcpy(node.copy.to.device, node.copy.from.device, node.copy.width);
  std::vector<void*> arguments;
  for (auto& value : node.values) arguments.push_back(&value);
  node.launch.function->entry->run(node.launch.grid[0], node.launch.block[0], arguments.data());
}

template <typename Params> static int add(Node** node, Graph* graph, Params* params) {
  IN_CONTEXT;
  graph->nodes.push_back(*node = new Node{});
  (*node)->position = graph->nodes.size() - 1;
  return set(**node, *params);
}

static int copy(void* to, const void* from, size_t bytes) { IN_CONTEXT; memcpy(to, from, bytes); return OK; }

extern "C" {
int cuGetProcAddress_v2(const char* name, void** function, int, uint64_t, int*) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  return *function ? OK : NOT_FOUND;
}
int cuInit(unsigned) { return OK; }
int cuGetExportTable(void**, void*) { return NOT_FOUND; }  // NVRTC then goes without a cache.
int cuDriverGetVersion(int* version) { *version = 13000; return OK; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return OK; }
int cuDeviceGetName(char* name, int length, int) { strncpy(name, "Host", length); return OK; }
int cuDeviceGetAttribute(int* value, int attribute, int) {
  switch (attribute) {
    case 16: *value = 132; return OK;        // Multiprocessors.
    case 75: *value = 9; return OK;          // Compute capability, major,
    case 76: *value = 0; return OK;          // and minor.
    case 97: *value = 227 << 10; return OK;  // Shared memory.
  }
  return INVALID;
}
int cuDevicePrimaryCtxRetain(void** out, int) { *out = &context; return OK; }
int cuCtxSetCurrent(void* given) { NEED(given == &context); current = given; return OK; }
int cuStreamCreate(void** stream, unsigned) { IN_CONTEXT; *stream = new Stream{}; return OK; }
int cuStreamSynchronize(void*) { IN_CONTEXT; return OK; }

int cuMemAlloc(void** memory, size_t bytes) {
  IN_CONTEXT;
  if (bytes > 80ull << 30) return OUT_OF_MEMORY;
  memset(*memory = aligned_alloc(256, bytes), 0xcd, bytes);
  return OK;
}
int cuMemFree(void* memory) { IN_CONTEXT; free(memory); return OK; }
int cuMemcpyHtoDAsync(void* to, void* from, size_t bytes, void*) { return copy(to, from, bytes); }
int cuMemcpyDtoHAsync(void* to, void* from, size_t bytes, void*) { return copy(to, from, bytes); }
int cuMemcpyDtoDAsync(void* to, void* from, size_t bytes, void*) { return copy(to, from, bytes); }

int cuModuleLoadData(void** module, const char* path) {
  IN_CONTEXT;
  NEED(*module = dlopen(path, RTLD_NOW));
  return OK;
}
int cuModuleUnload(void* module) {
  IN_CONTEXT;
  NEED(dlclose(module) == 0);
  return OK;
}
int cuModuleGetFunction(Function** function, void* module, const char* name) {
  *function = new Function{(Entry*)dlsym(module, (std::string("entry_") + name).c_str())};
  return (*function)->entry ? OK : NOT_FOUND;
}
int cuFuncSetAttribute(Function* function, int attribute, int value) {
  NEED(attribute == 8 && value <= 227 << 10);
  function->shared_limit = value;
  return OK;
}
int cuLaunchKernel(Function* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void* stream, void** arguments, void** extra) {
  IN_CONTEXT;
  Node node{};
  NEED(stream && !extra && set(node, Launch{function, {gx, gy, gz}, {bx, by, bz}, shared, arguments}) == OK);
  run(node);
  return OK;
}

int cuGraphCreate(Graph** graph, unsigned) { *graph = new Graph; return OK; }
int cuGraphAddKernelNode(Node** node, Graph* graph, void*, size_t, Launch* launch) { return add(node, graph, launch); }
int cuGraphAddMemcpyNode(Node** node, Graph* graph, void*, size_t, Copy* copy, void*) { return add(node, graph, copy); }
int cuGraphAddDependencies(Graph* graph, Node** from, Node** to, Edge* edges, size_t count) {
  for (size_t i = 0; i < count; i++, graph->edges++) {
    const int programmatic = from[i]->launch.function && to[i]->launch.function;
    NEED(from[i]->position == i && to[i]->position == i + 1);
    NEED(edges[i].from_port == programmatic && edges[i].type == programmatic && !edges[i].to_port);
  }
  return OK;
}
int cuGraphInstantiateWithFlags(Executable** executable, Graph* graph, uint64_t) {
  NEED(graph->edges + 1 == graph->nodes.size());
  *executable = new Executable;
  for (Node* node : graph->nodes) (*executable)->push_back(*node);
  return OK;
}
int cuGraphExecKernelNodeSetParams(Executable* executable, Node* node, Launch* launch) { return set(executable->at(node->position), *launch); }
int cuGraphExecMemcpyNodeSetParams(Executable* executable, Node* node, Copy* copy, void*) { return set(executable->at(node->position), *copy); }
int cuGraphLaunch(Executable* executable, void*) { IN_CONTEXT; for (Node& node : *executable) run(node); return OK; }
int cuGraphExecDestroy(Executable* executable) { delete executable; return OK; }
int cuGraphDestroy(Graph* graph) { for (Node* node : graph->nodes) delete node; delete graph; return OK; }

// What another library launches is a call on the host, and a graph of those can be a child.
int cuLaunchHostFunc(Stream* stream, void (*function)(void*), void* data) {
  IN_CONTEXT;
  if (stream->captured) stream->captured->calls.push_back([=] { function(data); });
  else function(data);
  return OK;
}
int cuStreamBeginCapture(Stream* stream, int) { NEED(!stream->captured); stream->captured = new Graph; return OK; }
int cuStreamEndCapture(Stream* stream, Graph** graph) { NEED(*graph = stream->captured); *stream = {}; return OK; }
int cuGraphAddChildGraphNode(Node** node, Graph* graph, void*, size_t, Graph* child) { return add(node, graph, child); }
int cuGraphExecChildGraphNodeSetParams(Executable* executable, Node* node, Graph* child) { return set(executable->at(node->position), *child); }

int cuEventCreate(timespec** event, unsigned) { IN_CONTEXT; *event = new timespec; return OK; }
int cuEventRecord(timespec* event, void*) { return clock_gettime(CLOCK_MONOTONIC, event); }
int cuCtxRecordEvent(void* given, timespec* event) { NEED(given == &context && event); return OK; }
int cuStreamWaitEvent(void*, timespec* event, unsigned) { IN_CONTEXT; NEED(event); return OK; }
int cuEventQuery(timespec*) { return OK; }
int cuEventSynchronize(timespec*) { return OK; }
int cuEventElapsedTime(float* milliseconds, timespec* start, timespec* stop) {
  *milliseconds = (stop->tv_sec - start->tv_sec) * 1e3 + (stop->tv_nsec - start->tv_nsec) * 1e-6;
  return OK;
}
int cuEventDestroy(timespec* event) { delete event; return OK; }
}
