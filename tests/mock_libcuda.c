/* A CUDA 12.2 driver with two devices, which refuses every kernel and says which device was opened. */
#include <stdlib.h>
#include <stdio.h>

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Mock %d", device); return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleLoadData(void **module, const void *image) { return getenv("MOCK_HAS_CRASHED") ? 700 : 222; }
int cuGetErrorString(int status, const char **text) { *text = "unsupported toolchain"; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    const int minor_version = 76;
    *value = attribute == minor_version ? 0 : 8;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    fprintf(stderr, "opened device %d\n", device);
    return 0;
}
