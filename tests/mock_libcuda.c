/* A CUDA 12.2 driver with two devices, which refuses every kernel and says which device was opened.
   As in confidential-computing mode, it copies memory but will not pin any.
   MOCK_BUSY and MOCK_OLD list the devices that another process holds, and those from before Turing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int is_listed(const char *variable, int device) {
    return getenv(variable) && strchr(getenv(variable), '0' + device);
}

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Mock %d", device); return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleLoadData(void **module, const void *image) { return getenv("MOCK_HAS_CRASHED") ? 700 : 222; }

int cuGetErrorString(int status, const char **text) {
    *text = status == 46 ? "device busy or unavailable" : "unsupported";
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int major_version = 75, minor_version = 76;
    *value = attribute == minor_version ? 0 : attribute == major_version && is_listed("MOCK_OLD", device) ? 6 : 8;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    if (getenv("MOCK_ABORTS")) abort();
    if (is_listed("MOCK_BUSY", device)) return 46;
    fprintf(stderr, "opened device %d\n", device);
    return 0;
}

int cuMemHostRegister_v2(void *memory, size_t size, unsigned flags) { return 801; }
int cuMemGetInfo_v2(size_t *unused, size_t *total) { *unused = *total = 1ul << 30; return 0; }
int cuMemAlloc_v2(void **memory, size_t size) { *memory = malloc(size); return 0; }
int cuMemFree_v2(void *memory) { free(memory); return 0; }
int cuStreamCreate(void **stream, unsigned flags) { *stream = NULL; return 0; }
int cuStreamQuery(void *stream) { return 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, void *stream) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, void *stream) { memcpy(to, from, size); return 0; }
