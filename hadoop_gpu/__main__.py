from hadoop_gpu.cli import main

main()
