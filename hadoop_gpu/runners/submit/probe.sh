# The launcher sources this in a task of `hadoop-gpu doctor`. It needs only bash, so it can say why Python does not run.
# Each line of its report is a check: a subject, a state, a finding and a remedy, between tabs.

check() { printf '%s\t' "${@//[$'\t\n']/ }" && echo; }

# A broken driver may hang whoever touches it.
in_time() { if type -P timeout >/dev/null; then timeout -s KILL 240 "$@"; else "$@"; fi; }

check_python() {
  local python said reasons status
  for python in "${pythons[@]}"; do
    if said=$(is_usable "$python" 2>&1); then
      said=$(in_time "$python" -P -m hadoop_gpu.task.probe "$reports/_sample" "$submitters_python" 2>&1 >&3 </dev/null)
      status=$?
      ((status == 0)) && return
      ((status > 128)) && status="signal $(kill -l $status)" || status="status $status"
      check Toolkit failed "$python ended with $status before the checks were done: ${said##*$'\n'}" \
        "mend that Python or the driver, name another Python with --python, or ship one with --env"
      return 1
    fi
    type -P -- "$python" >/dev/null || said="not found"
    reasons+="${reasons:+; }$python: $(grep -v '^Current thread\|^ *<no Python frame>\|^$' <<<"$said" | tail -n 1)"
  done
  check Python failed "$reasons" "install Python 3.11 or later, name one with --python, or ship one with --env"
  return 1
}

check_gpus() {
  local said
  if ! type -P nvidia-smi >/dev/null; then
    check "GPU and driver" warning "nvidia-smi is not installed" "jobs will use the CPU; for a GPU, install its driver"
  elif said=$(in_time nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>&1); then
    check "GPU and driver" ok "${said//$'\n'/; }" ""
  else
    check "GPU and driver" warning "nvidia-smi says: $said" "jobs will use the CPU; for a GPU, mend its driver"
  fi
}

check_node() {
  check Node "$HOSTNAME" "${NM_HOST:-$HOSTNAME}" ""
  check_python 3>&1 && return
  check_gpus
  check "Read route" warning "unknown until Python runs the toolkit" ""
  return 1
}

checks=$(check_node)
is_healthy=$((!$?))
report <<<"$checks" || give_up "$1"
if [[ $1 == map ]]; then
  exec cat >/dev/null
elif ((!is_healthy)); then
  give_up "$1" # Only Python can end a Pipes task well.
fi
