#!/usr/bin/env bash
# Usage: tests/support/slurm_cluster.sh COMMAND [ARGUMENT]...
#
# Starts a real Slurm cluster of three nodes on this machine, and runs COMMAND on its login host.
# The cluster lives in private Linux namespaces: it cannot reach any other network, and all of its
# processes end with COMMAND. It needs root and these Debian packages:
#     slurmctld slurmd slurm-client munge iproute2 procps
set -euo pipefail

if [ $$ != 1 ]; then
    for program in slurmctld slurmd sbatch munged ip pkill; do
        if ! command -v "$program" >/dev/null; then
            echo "error: $program is missing. Install the packages listed at the top of $0." >&2
            exit 1
        fi
    done
    exec unshare --pid --fork --kill-child --mount-proc --mount --net --uts "$0" "$@"
fi

NODES=(1 2 3)
SUBNET=10.213.0
STATE=/run/cluster

# Like a default Debian installation, each node resolves its own name to a loopback address.
write_hosts_file() {
    local own_name=$1 number
    echo "127.0.0.1 localhost"
    echo "$SUBNET.254 login"
    for number in "${NODES[@]}"; do
        if [ "node$number" = "$own_name" ]; then
            echo "127.0.1.1 node$number"
        else
            echo "$SUBNET.$number node$number"
        fi
    done
}

start_login_host() {
    hostname login
    write_hosts_file login >"$STATE/hosts"
    mount --bind "$STATE/hosts" /etc/hosts
    ip link set lo up
    ip link add switch type bridge
    ip address add "$SUBNET.254/24" dev switch
    ip link set switch up
    mungekey --create --keyfile "$STATE/munge.key"
    munged --force --key-file "$STATE/munge.key" --pid-file "$STATE/munge.pid" \
        --seed-file "$STATE/munge.seed" --log-file "$STATE/munge.log"
    slurmctld
}

start_node() {
    local name=node$1
    ip netns add "$name"
    ip link add "port$1" type veth peer name eth0 netns "$name"
    ip link set "port$1" master switch up
    ip -netns "$name" address add "$SUBNET.$1/24" dev eth0
    ip -netns "$name" link set eth0 up
    ip -netns "$name" link set lo up
    write_hosts_file "$name" >"$STATE/hosts.$name"
    nsenter "--net=/run/netns/$name" unshare --uts --mount \
        sh -c "hostname $name && mount --bind $STATE/hosts.$name /etc/hosts && slurmd"
}

mount -t tmpfs tmpfs /run
mkdir /run/munge "$STATE"
export SLURM_CONF=$STATE/slurm.conf
echo "CgroupPlugin=cgroup/v1" >"$STATE/cgroup.conf"
cat >"$SLURM_CONF" <<END
ClusterName=tests
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=$STATE/controller
SlurmctldPidFile=$STATE/controller.pid
SlurmctldLogFile=$STATE/controller.log
SlurmdSpoolDir=$STATE/%n
SlurmdPidFile=$STATE/%n.pid
SlurmdLogFile=$STATE/%n.log

# A container may not create control groups, so processes are tracked by their parents.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none

# A requeued job has to wait until its credential expires, which takes two minutes by default.
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=1,batch_sched_delay=0

# The nodes claim more hardware than this machine has.
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
NodeName=node[1-${#NODES[@]}] CPUs=32 RealMemory=131072

# A job in the partition "urgent" preempts the others. Those in "grace" are told beforehand.
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=normal Nodes=ALL Default=YES
PartitionName=grace Nodes=ALL GraceTime=120
PartitionName=urgent Nodes=ALL PriorityTier=2
END

start_login_host
for number in "${NODES[@]}"; do
    start_node "$number"
done

until [ "$(sinfo --noheader --partition=normal --states=idle --format=%D)" = "${#NODES[@]}" ]; do
    if [ "$SECONDS" -gt 60 ]; then
        tail "$STATE"/*.log >&2
        echo "error: the cluster did not start. The ends of its logs are above." >&2
        exit 1
    fi
    sleep 0.5
done

# Not exec: as process 1, this shell has to collect the daemons' finished children.
"$@"
exit
