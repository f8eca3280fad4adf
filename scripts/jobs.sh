#!/usr/bin/env bash
# Prints how many compilers to run at once: $JOBS, or one a core as far as memory allows.
set -euo pipefail

if [[ -n ${JOBS:-} ]]; then
  echo "$JOBS"
  exit
fi

cores=$(nproc)
mib=$(awk '/^MemAvailable:/ { print int($2 / 1024) }' /proc/meminfo)

# In a container, both figures above are the host's.
if [[ -r /sys/fs/cgroup/cpu.max ]]; then
  read -r quota period </sys/fs/cgroup/cpu.max
  if [[ $quota != max ]] && ((quota < cores * period)); then
    cores=$(((quota + period - 1) / period))
  fi
fi
if [[ -r /sys/fs/cgroup/memory.max ]]; then
  read -r limit </sys/fs/cgroup/memory.max
  if [[ $limit != max ]] && ((limit >> 20 < mib)); then mib=$((limit >> 20)); fi
fi

mib_per_job=1500
fit=$((mib < mib_per_job ? 1 : mib / mib_per_job))
echo $((fit < cores ? fit : cores))
