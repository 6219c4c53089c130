#!/bin/bash
# Usage: sbatch [SLURM OPTION]... train.sbatch RECIPE --out RUN [OPTION]...
#
# Trains on every GPU of every node. For CPU nodes, delete the line that asks for GPUs.
# A requeued job may get other nodes, so put RUN on a shared disk or set checkpoint.mirror.
# The memory is enough for whisper-large-v3. With --dry-run, the job prints what it would need.
#
# The job is requeued after the time limit's warning, a preemption or a lost node, at most
# MAX_REQUEUES times. It is never requeued after scancel, wrong input or an error in training.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --mem=96G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

MAX_REQUEUES=${MAX_REQUEUES:-20}
PEER_WAIT_SECONDS=${PEER_WAIT_SECONDS:-60} # how long the other nodes may go on after one has ended
export LAUNCHER_WAIT_SECONDS=${LAUNCHER_WAIT_SECONDS:-600} # how long the launchers may take to meet
REQUEUES=${SLURM_RESTART_COUNT:-0}

say() {
    echo "train.sbatch: $*" >&2
}

# A trapped signal interrupts `wait`, so wait again until the process has really ended.
wait_for() {
    while kill -0 "$1" 2>/dev/null; do
        wait "$1"
    done
}

# Prints the IP address of the job's first node: the launcher hangs if it is given a host name.
# The last node looks it up, because a node often resolves its own name to 127.0.1.1.
find_master_address() {
    local nodes name
    mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
    name=$(scontrol show node "${nodes[0]}" | grep -oP 'NodeAddr=\K\S+')
    srun --nodes=1 --ntasks=1 --nodelist="${nodes[-1]}" getent ahostsv4 "$name" |
        awk 'NR == 1 { print $1 }'
}

# Prints this node's address on the network that leads to the address $1. It sends nothing.
find_own_address() {
    python -c 'import socket, sys
route = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
route.connect((sys.argv[1], 1))
print(route.getsockname()[0])' "$1"
}

# A launcher starts its workers when it has met all other launchers, and would wait for ever.
end_launcher_unless_workers_start() {
    local launcher=$1 logs=$2 master=$3 deadline=$((SECONDS + LAUNCHER_WAIT_SECONDS))
    while [ ! -e "$logs/workerlog.0" ] && kill -0 "$launcher" 2>/dev/null; do
        if [ "$SECONDS" -ge "$deadline" ]; then
            say "$SLURMD_NODENAME has not met the other nodes at $master within" \
                "LAUNCHER_WAIT_SECONDS=$LAUNCHER_WAIT_SECONDS. Check that no node hangs, that all" \
                "can reach that port, and that no other program holds it. MASTER_PORT sets it."
            kill -KILL "$launcher"
            return
        fi
        sleep 1
    done
}

# Runs on each node. Its standard output is one word for each worker, which says how it ended.
run_node() {
    local master_address=$1 master_port=$2 outcomes launcher status
    local logs=log/$SLURM_JOB_ID/${SLURM_RESTART_COUNT:-0}/$SLURM_NODEID
    shift 2
    outcomes=$(mktemp)

    # The launcher writes the whole environment there, with any secrets in it.
    if ! { mkdir -p "$logs" && chmod go= "$logs"; }; then
        echo failed
        return 1
    fi

    # The launcher removes http_proxy and https_proxy, but lets the upper-case names through.
    # Its own requests to the first node must not go to the proxy.
    [ -n "${http_proxy:-}" ] && export HTTP_PROXY=$http_proxy
    [ -n "${https_proxy:-}" ] && export HTTPS_PROXY=$https_proxy
    no_proxy=${no_proxy:-${NO_PROXY:-}}
    [ "$no_proxy" = '*' ] || export no_proxy=$master_address${no_proxy:+,$no_proxy}

    trap '' USR1 # The launcher inherits this. SIGUSR1 would otherwise kill it.
    PADDLESPEECH_CKPT_OUTCOME_FILE=$outcomes python -m paddle.distributed.launch \
        --master "$master_address:$master_port" --host "$(find_own_address "$master_address")" \
        --nnodes "$SLURM_JOB_NUM_NODES" --rank "$SLURM_NODEID" \
        --log_dir "$logs" \
        "$(command -v paddlespeech-ckpt)" train "$@" >&2 &
    launcher=$!
    # Signal the workers directly: a launcher that is told to stop leaves them only 30 s to save.
    trap 'pkill -TERM --parent "$launcher" || kill -TERM "$launcher"' USR1 TERM
    end_launcher_unless_workers_start "$launcher" "$logs" "$master_address:$master_port"
    wait_for "$launcher"
    wait "$launcher"
    status=$?

    if [ -s "$outcomes" ]; then
        cat "$outcomes"
    elif [ "$status" = 1 ] || [ "$status" = 127 ]; then
        echo failed # Python, Paddle or the command could not even start.
    fi
    rm -f "$outcomes"
    return "$status"
}

# Paddle 2.6's launcher also prints the environment, so close the job's output to others.
for output in "/proc/$$/fd/1" "/proc/$$/fd/2"; do
    [ -f "$output" ] && chmod go= "$output"
done

if [ "$REQUEUES" -gt "$MAX_REQUEUES" ]; then # Slurm also requeues jobs by itself.
    say "the job was requeued more than MAX_REQUEUES=$MAX_REQUEUES times. Submit it again to resume."
    exit 1
fi
if ! command -v paddlespeech-ckpt >/dev/null; then
    say "paddlespeech-ckpt is not on PATH. Activate its environment before you run sbatch."
    exit 2
fi

was_warned=
trap 'was_warned=yes; scancel --signal=USR1 "$SLURM_JOB_ID"' USR1 # This reaches the nodes' tasks.
trap : TERM # Slurm signals the tasks too. Stay alive, or it kills them while they save.

master_address=$(find_master_address)
master_port=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))} # Jobs may share a node.
unset MASTER_PORT # Paddle's workers would take it for their own.
outcomes=$(mktemp)
trap 'rm -f "$outcomes"' EXIT

if [ -z "$was_warned" ]; then
    if [ -z "$master_address" ]; then
        say "found no IPv4 address for the first node of $SLURM_JOB_NODELIST. Check its NodeAddr."
        exit 1
    fi
    functions=$(declare -f say wait_for find_own_address end_launcher_unless_workers_start run_node)
    srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
        --kill-on-bad-exit=0 --wait="$PEER_WAIT_SECONDS" \
        bash -c "$functions; run_node \"\$@\"" \
        run_node "$master_address" "$master_port" "$@" >"$outcomes" &
    wait_for $!
fi

# The launcher hides its workers' exit codes, so their own reports decide. A killed one has none.
if grep -qx wrong-input "$outcomes"; then
    say "the input is wrong, so the job is not requeued."
    exit 2
elif grep -qx failed "$outcomes"; then
    say "training has failed, so the job is not requeued."
    exit 1
elif grep -qx finished "$outcomes"; then
    exit 0
elif [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" != RUNNING ]; then
    say "Slurm has cancelled or requeued the job."
    exit 75
elif [ "$REQUEUES" -ge "$MAX_REQUEUES" ]; then
    say "the job has used its MAX_REQUEUES=$MAX_REQUEUES requeues. Submit it again to resume."
    exit 75
fi
say "training was interrupted. Requeue $((REQUEUES + 1)) of at most $MAX_REQUEUES follows."
scontrol requeue "$SLURM_JOB_ID"
