#!/bin/bash
# One worker as a Slurm job. It leaves when the queue is empty, and before its time is up.
# Give it GPUs, memory and time as your cluster has them:
#
#     sbatch --gres=gpu:1 --cpus-per-task=8 --mem=64G --time=4:00:00 worker.sbatch
#
# It needs CONSORTIUM_URL and CONSORTIUM_WORKER_TOKEN in the environment, and `consortium-worker`
# on the PATH. Arguments go to `consortium-worker start`. See docs/clusters.md.
#
#SBATCH --job-name=consortium-worker
#SBATCH --output=consortium-worker-%j.log
#SBATCH --open-mode=append
#SBATCH --nodes=1
#SBATCH --requeue
set -euo pipefail

options=(--exit-when-idle "${CONSORTIUM_IDLE_SECONDS:-300}" --drain-seconds 0)

# The worker would otherwise count on the whole node's memory and cores.
gpus=${SLURM_GPUS_ON_NODE:-1}
cpus=${SLURM_CPUS_ON_NODE:-1}
options+=(--threads "$((cpus > gpus ? cpus / gpus : 1))")
if mebibytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus))} && ((mebibytes)); then
  options+=(--memory-gib "$(awk "BEGIN { print 0.85 * $mebibytes / 1024 / $gpus }")")
fi

end=$(SLURM_TIME_FORMAT=%s squeue --noheader --job "$SLURM_JOB_ID" --format %e)
if [[ $end =~ ^[0-9]+$ ]]; then
  options+=(--max-hours "$(awk "BEGIN { print ($end - $(date +%s)) / 3600 }")")
fi

# A home of the job's own, on the node's disk. The server has all that the next job needs.
home=$(mktemp --directory "${CONSORTIUM_SCRATCH:-${TMPDIR:-/tmp}}/consortium-worker.XXXXXX")
trap 'rm -rf "$home"' EXIT

# A pre-emption signals every process of the job. The worker then hands its runs on, and this
# script must outlast it to remove the home.
trap : TERM
consortium-worker start --home "$home" "${options[@]}" "$@"
