/* Stands in for libcuda.so.1 and libnvidia-ml.so.1, as far as laneway-probe needs them without
 * kernels. It has two cards, and treats MPS clients as driver 580 does on an H100. The variable
 * STAND_IN_CARD can make it "pascal", "exclusive", "unreachable" or "limitless". */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { kSms = 132, kOutOfMemory = 2 };
static const uint64_t kMemory = 81079ULL << 20;
static const uint64_t kContextMemory = 514ULL << 20;

static const char* Variable(const char* name, const char* unset) {
  const char* value = getenv(name);
  return value != NULL ? value : unset;
}

static int CardIs(const char* kind) { return strcmp(Variable("STAND_IN_CARD", ""), kind) == 0; }

static int IsClient(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const char* pipes = getenv("CUDA_MPS_PIPE_DIRECTORY");
  if (pipes == NULL || CardIs("unreachable")) return 0;
  snprintf(address.sun_path, sizeof address.sun_path, "%s/control", pipes);
  const int connection = socket(AF_UNIX, SOCK_STREAM, 0);
  const int connected = connect(connection, (struct sockaddr*)&address, sizeof address) == 0;
  close(connection);
  return connected;
}

static int GrantedSms(void) {
  if (!IsClient()) return kSms;
  const double percent = strtod(Variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "100"), NULL);
  return (int)(percent * kSms / 100) / 2 * 2;
}

static uint64_t MemoryLimit(void) {
  const char* limit = getenv("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT");
  if (limit == NULL || !IsClient() || CardIs("limitless")) return kMemory;
  return strtoull(limit + strlen("0="), NULL, 10) << 20;
}

/* NOLINTBEGIN(readability-identifier-naming, misc-unused-parameters): the driver's functions. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int cuInit(unsigned flags) { return 0; }
int cuCtxSetCurrent(void* context) { return 0; }

int cuDriverGetVersion(int* version) {
  *version = 13000;
  return 0;
}

int cuGetErrorString(int error, const char** text) {
  *text = error == kOutOfMemory ? "out of memory" : "unknown error";
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = (int)(strlen(Variable("CUDA_VISIBLE_DEVICES", "0,1")) + 1) / 2;
  return 0;
}

int cuDeviceGet(int* device, int index) {
  *device = Variable("CUDA_VISIBLE_DEVICES", "0,1")[2 * index] - '0';
  return 0;
}

int cuDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "Stand-in %d", device);
  return 0;
}

int cuDeviceGetPCIBusId(char* id, int size, int device) {
  snprintf(id, size, "0000:0%d:00.0", device);
  return 0;
}

int cuDeviceTotalMem_v2(uint64_t* bytes, int device) {
  *bytes = kMemory;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = 0;
  if (attribute == 16) *value = GrantedSms();
  if (attribute == 20) *value = CardIs("exclusive") ? 3 : 0;
  if (attribute == 75) *value = CardIs("pascal") ? 6 : 9;
  if (attribute == 133) *value = IsClient();
  return 0;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
  return MemoryLimit() < kContextMemory ? kOutOfMemory : 0;
}

int cuMemGetInfo_v2(uint64_t* available, uint64_t* total) {
  *available = MemoryLimit() - kContextMemory;
  *total = kMemory;
  return 0;
}

struct Process {
  unsigned pid;
  uint64_t memory;
  unsigned instances[2];
};

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** device) { return 0; }

int nvmlSystemGetDriverVersion(char* version, unsigned size) {
  snprintf(version, size, "580.1");
  return 0;
}

/* An MPS server, its client, and a process in another container. */
int nvmlDeviceGetComputeRunningProcesses_v3(void* device, unsigned* count, struct Process* found) {
  found[0] = (struct Process){.pid = 702, .memory = 66 << 20};
  found[1] = (struct Process){.pid = 747, .memory = 516 << 20};
  found[2] = (struct Process){.pid = 9000, .memory = UINT64_MAX};
  *count = 3;
  return 0;
}

int nvmlDeviceGetMPSComputeRunningProcesses_v3(void* device, unsigned* count,
                                               struct Process* found) {
  found[0] = (struct Process){.pid = 747, .memory = 516 << 20};
  *count = 1;
  return 0;
}

int nvmlSystemGetProcessName(unsigned pid, char* name, unsigned size) {
  if (pid == 9000) return 6;
  snprintf(name, size, "%s", pid == 702 ? "/usr/bin/nvidia-cuda-mps-server" : "python3");
  return 0;
}
/* NOLINTEND(readability-identifier-naming, misc-unused-parameters) */
