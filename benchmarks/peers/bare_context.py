"""A process that only opens a CUDA context, as quickly as Python can."""

import ctypes
import os

if __name__ == "__main__":
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"  # As the toolkit does.
    driver = ctypes.CDLL("libcuda.so.1")
    os._exit(driver.cuInit(0) or driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0))
