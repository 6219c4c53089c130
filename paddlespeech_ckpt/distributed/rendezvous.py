"""Start-up under the launcher: name a missing rank or a taken port, which Paddle would not."""

import errno
import faulthandler
import os
import socket
import sys
import time
from contextlib import nullcontext

import paddle

from ..devices import device
from ..errors import RunError, abridge
from ..process.environment import rank, world_size
from ..terminal import log
from . import ranks

HINTS = (
    "Check that every node runs the same command and can reach the others. If a host name "
    "resolves to 127.0.x.x, give each launcher its IP address with --host. With GPUs and several "
    "network cards, also set NCCL_SOCKET_IFNAME."
)

_stores: list[object] = []  # Rank zero's store serves the others, so it must stay referenced.


def connect(timeout: float) -> None:
    """Join the other ranks, or fail after `timeout` seconds with the names of the missing ones."""
    if world_size() == 1 or paddle.distributed.is_initialized():
        return
    endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")
    # The launcher chooses a port for each rank, which Paddle leaves unused once it has a master.
    master = os.environ.get("PADDLE_MASTER")
    if len(endpoints) == world_size() and master is not None and master != endpoints[0]:
        # Holding the master's port keeps the ranks' own connections from being given it.
        with _reserve(master, timeout) if rank() == 0 else nullcontext():
            _wait_for_all_ranks(endpoints, timeout)
    current = device.current()
    if not current.is_accelerator or os.environ.get("PADDLE_DISTRI_BACKEND", "gloo") == "gloo":
        os.environ["PADDLE_DISTRI_BACKEND"] = current.backend
    nodes = int(os.environ.get("PADDLE_NNODES", "1").partition(":")[0])
    if nodes > 1 or current.is_accelerator:
        log.info("Connecting %d ranks. If this times out: %s", world_size(), HINTS)
    # Paddle holds the interpreter's lock while it connects, so only faulthandler can end a hang.
    faulthandler.dump_traceback_later(timeout, exit=True, file=sys.__stderr__ or 2)
    try:
        ranks.barrier()
        _count_ranks()
    finally:
        faulthandler.cancel_dump_traceback_later()


def _count_ranks() -> None:
    """The devices' first sum. Only now does a library such as NCCL connect them."""
    count = paddle.ones([1])
    ranks.sum_in_place(count)
    if count.item() != world_size():
        raise RunError(
            f"an all-reduce on {device.current()} counted {count.item():g} of the {world_size()} "
            f"ranks. {HINTS}"
        )


def _wait_for_all_ranks(endpoints: list[str], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    host, _, port = endpoints[0].rpartition(":")

    def sleep_or_time_out(missing: list[int]) -> None:
        if time.monotonic() > deadline:
            whom = abridge([f"rank {number} ({endpoints[number]})" for number in missing], 16)
            raise RunError(
                f"start-up timed out after {timeout:g} s: rank {rank()} waited for {whom}. {HINTS} "
                "train.startup_timeout sets the time."
            )
        time.sleep(0.05)

    if rank() == 0:
        _reserve(endpoints[0], timeout).close()
    while rank() != 0 and not _is_listening(host, int(port)):
        sleep_or_time_out([0])
    store = paddle.base.core.TCPStore(host, int(port), rank() == 0, 1, max(1, int(timeout)))
    _stores.append(store)
    store.add(f"here/{rank()}", 1)
    missing = list(range(world_size()))
    while missing := [number for number in missing if not store.add(f"here/{number}", 0)]:
        sleep_or_time_out(missing)
    if rank() != 0:
        time.sleep(0.2)  # Paddle's client sleeps for 3 s if its master is not listening yet


def _reserve(address: str, timeout: float) -> socket.socket:
    """A socket that is bound to the address's port, as soon as that is free.

    The launcher chooses a port but does not hold it, so any connection may be given it in the
    meantime. Paddle aborts the process if it cannot listen there.
    """
    port = int(address.rpartition(":")[2])
    deadline = time.monotonic() + timeout
    holder = _bind(port)
    if holder is None:
        log.warning("port %d is in use. Rank 0 waits until it is free.", port)
    while holder is None:
        if time.monotonic() > deadline:
            raise RunError(
                f"start-up timed out after {timeout:g} s: port {port} is still in use on the node "
                "of rank 0. Start the job again. To keep the launcher away from the ports of other "
                "programs, set a range for it, such as PORT_RANGE=10000:19999."
            )
        time.sleep(0.05)
        holder = _bind(port)
    return holder


def _bind(port: int) -> socket.socket | None:
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as Paddle's server does
    try:
        holder.bind(("", port))
    except OSError as error:
        holder.close()
        if error.errno != errno.EADDRINUSE:
            raise
        return None
    return holder


def _is_listening(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True
