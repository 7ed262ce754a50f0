#!/usr/bin/env bash
# Starts a task with the first Python that works, or stores a failure's report for the submitter.
# The submitter sets `pythons` and `reports` above this text. It must be bash: dash drops Pipes' variables.

report() {
  local name="$reports/$HOSTNAME-$$-$RANDOM"
  if [[ $reports == /* ]]; then
    cat >"$name.draft" && mv "$name.draft" "$name"
  else
    # The container's class path and tokens reach whatever file system the job does.
    # It may run under the NodeManager's account, and then only USER names the job's owner.
    HADOOP_USER_NAME=${HADOOP_USER_NAME:-$USER} "${JAVA_HOME:+$JAVA_HOME/bin/}java" \
      -Xmx128m -XX:TieredStopAtLevel=1 org.apache.hadoop.fs.FsShell -put - "$name" >&2
  fi
}

# One that is too old or broken could not report that. Without site packages, asking takes milliseconds.
is_usable() {
  "$1" -S -c 'import sys; sys.exit(sys.version_info < (3, 11) and "it is version " + sys.version.split()[0])' </dev/null >&2
}

give_up() {
  # Pipes waits for ever for a child that never connects.
  [[ $1 != pipes ]] || : <>"/dev/tcp/127.0.0.1/$(printenv mapreduce.pipes.command.port || printenv mapreduce_pipes_command_port)"
  exit 1
}

if [[ $1 == report ]]; then
  report
  exit
fi

[[ $1 == map || $1 == reduce ]] || set -- pipes
export HADOOP_GPU_TASK=$PWD/hadoop-gpu-job/task.json HADOOP_GPU_KERNELS=$PWD/hadoop-gpu-job/kernels.zip
export HADOOP_GPU_REPORTER=$PWD/hadoop-gpu-launch PYTHONPATH=$PWD/hadoop-gpu-toolkit.zip${PYTHONPATH:+:$PYTHONPATH}
if [[ ! -O $HOME ]]; then
  export CUDA_CACHE_PATH=${CUDA_CACHE_PATH:-$PWD/cuda-cache} NUMBA_CACHE_DIR=${NUMBA_CACHE_DIR:-$PWD/numba-cache}
fi
[[ ! -f hadoop-gpu-job/probe.sh ]] || source hadoop-gpu-job/probe.sh
for python in "${pythons[@]}"; do
  is_usable "$python" && exec "$python" -P -m hadoop_gpu "$1"
done

problem="on $HOSTNAME: Python 3.11 or later is missing (tried ${pythons[*]}); name one with --python, or ship one with --env"
echo "hadoop-gpu: $problem" >&2
report <<<"$problem"
give_up "$1"
