# Adds the host's NVIDIA GPUs and the CUDA libraries. Needs the NVIDIA Container Toolkit.
services:
  hadoop:
    image: hadoop-gpu:cuda
    build:
      args:
        EXTRAS: hdfs,${CUDA_EXTRA:-cuda}
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu, compute, utility]
