#!/bin/bash
# Submit a worker job for each run that waits, up to MOST jobs at once. Call it from cron:
#
#     on-demand.sh MOST [options for sbatch]
#
# It needs what worker.sbatch does, which lies beside it. See docs/clusters.md.
set -euo pipefail
most=${1:?Say how many jobs there may be at once.}
shift

# With the token, only runs that this worker would be given are counted. It stays out of `ps`.
waiting=$(
  curl --silent --show-error --fail --max-time 60 --header @- "${CONSORTIUM_URL%/}/metrics" \
    <<<"Authorization: Bearer $CONSORTIUM_WORKER_TOKEN" |
    awk '$1 == "consortium_waiting_runs{memory_gib=\"+Inf\"}" { printf "%d", $2 }'
)
name=${CONSORTIUM_JOB_NAME:-consortium-worker}
jobs=$(squeue --noheader --me --name "$name" --format %T)
pending=$(grep -c PENDING <<<"$jobs" || true)
present=$(grep -c . <<<"$jobs" || true)

for ((new = 0; pending + new < waiting && present + new < most; new++)); do
  sbatch --job-name "$name" "$@" "$(dirname "$0")/worker.sbatch"
done
