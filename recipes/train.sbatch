#!/bin/bash
# sbatch recipes/train.sbatch RECIPE --out RUN [OPTION]...
# Trains on every GPU of every node, and queues itself again when it is preempted or out of time.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER="$first_node:${MASTER_PORT:-29500}"
unset MASTER_PORT # Paddle's workers would take it for their own

# Single quotes: each node fills in its own rank and address.
srun bash -c 'exec python -m paddle.distributed.launch \
    --master "$MASTER" --nnodes "$SLURM_JOB_NUM_NODES" --rank "$SLURM_NODEID" \
    --host "$(getent ahostsv4 "$SLURMD_NODENAME" | head -n 1 | cut -d " " -f 1)" \
    --log_dir "log/$SLURM_JOB_ID/$SLURM_NODEID" \
    "$(command -v paddlespeech-ckpt)" train "$@"' launch "$@" &
step=$!

# SIGUSR1 would kill a launcher, so it gets SIGTERM. It then exits 15 whatever its workers return,
# which is why the signal decides about requeueing and the exit code does not.
preempted=
stop() {
    preempted=yes
    scancel --signal=TERM "$SLURM_JOB_ID" # to every task, and not to this script
}
trap stop USR1 TERM

wait "$step"
code=$?
if [ -n "$preempted" ]; then
    trap '' USR1 TERM
    wait "$step" # the workers are saving
    scontrol requeue "$SLURM_JOB_ID"
    exit 0
fi
exit "$code"
