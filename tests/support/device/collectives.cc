// Collectives between the ranks of one machine, over Unix sockets.
//
// Each is an all-gather through rank zero, from which every rank computes its own result. The
// exchange begins at once, on a thread, so that no rank waits for another's late stream. Only the
// result is late. When a rank dies, the others' streams fail.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "device.h"
#include "paddle/phi/common/bfloat16.h"
#include "paddle/phi/common/float16.h"

using Bytes = std::vector<char>;
using Gathered = std::optional<Bytes>;  // every rank's bytes in a row, unless a rank was lost

struct C_CCLComm_st {
  size_t ranks;
  size_t rank;
  std::vector<int> sockets;  // by the other side's rank. All but rank zero have only the first.
  std::shared_future<Gathered> latest;
};

namespace {

constexpr size_t kNameBytes = 48;

bool Send(int socket, const void* data, size_t bytes) {
  for (size_t sent = 0; sent < bytes;) {
    ssize_t count = send(socket, static_cast<const char*>(data) + sent, bytes - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    sent += std::max<ssize_t>(count, 0);
  }
  return true;
}

bool Receive(int socket, void* data, size_t bytes) {
  for (size_t received = 0; received < bytes;) {
    ssize_t count = recv(socket, static_cast<char*>(data) + received, bytes - received, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    received += std::max<ssize_t>(count, 0);
  }
  return true;
}

C_Status Connect(size_t ranks, C_CCLRootId* id, size_t rank, C_CCLComm* made) {
  while (Setting("FAULT") == "never-connects") pause();
  sockaddr_un address{AF_UNIX};
  std::memcpy(address.sun_path + 1, id->data, kNameBytes);  // A leading zero means "no file".
  auto* name = reinterpret_cast<sockaddr*>(&address);
  int own = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  C_CCLComm comm = *made = new C_CCLComm_st{ranks, rank, std::vector<int>(ranks, own)};
  if (rank != 0) {
    while (connect(own, name, sizeof address)) usleep(1000);
    return Send(own, &rank, sizeof rank) ? C_SUCCESS : C_ERROR;
  }
  if (bind(own, name, sizeof address) || listen(own, ranks)) return C_ERROR;
  for (size_t count = 1; count < ranks; count++) {
    int accepted = TEMP_FAILURE_RETRY(accept4(own, nullptr, nullptr, SOCK_CLOEXEC));
    size_t other;
    if (!Receive(accepted, &other, sizeof other)) return C_ERROR;
    comm->sockets[other] = accepted;
  }
  close(own);
  return C_SUCCESS;
}

Gathered Gather(C_CCLComm comm, const Bytes& own) {
  Bytes all(own.size() * comm->ranks);
  bool is_whole = true;
  if (comm->rank != 0) {
    is_whole = Send(comm->sockets[0], own.data(), own.size()) &&
               Receive(comm->sockets[0], all.data(), all.size());
    return is_whole ? Gathered(std::move(all)) : std::nullopt;
  }
  std::copy(own.begin(), own.end(), all.begin());
  for (size_t other = 1; other < comm->ranks && is_whole; other++) {
    is_whole = Receive(comm->sockets[other], all.data() + other * own.size(), own.size());
  }
  for (size_t other = 1; other < comm->ranks && is_whole; other++) {
    is_whole = Send(comm->sockets[other], all.data(), all.size());
  }
  if (is_whole) return all;
  for (size_t other = 1; other < comm->ranks; other++) shutdown(comm->sockets[other], SHUT_RDWR);
  return std::nullopt;
}

// Sends `source` to all ranks, and has the stream pass what all have sent to `deliver`.
C_Status Exchange(C_CCLComm comm, C_Stream stream, const void* source, size_t bytes,
                  std::function<void(const Bytes&)> deliver) {
  if (Finish(stream) != C_SUCCESS) return C_ERROR;
  auto* first = static_cast<const char*>(source);
  std::packaged_task<Gathered()> task(
      [comm, own = Bytes(first, first + bytes), before = comm->latest]() mutable {
        bool is_broken = before.valid() && !before.get();
        before = {};  // or each exchange would keep all earlier ones in memory
        return is_broken ? std::nullopt : Gather(comm, own);
      });
  comm->latest = task.get_future();
  std::thread(std::move(task)).detach();
  return Enqueue(stream, [result = comm->latest, deliver] {
    if (result.get()) deliver(*result.get());
    return result.get().has_value();
  });
}

// Calls `action` with a value of the C++ type that belongs to `type`.
template <class Action>
auto WithType(C_DataType type, Action action) {
  switch (type) {
    case FLOAT16: return action(phi::dtype::float16());
    case BFLOAT16: return action(phi::dtype::bfloat16());
    case FLOAT32: return action(float());
    case FLOAT64: return action(double());
    case INT32: return action(int32_t());
    case INT64: return action(int64_t());
    case BOOL: case INT8: case UINT8: return action(uint8_t());
    default: throw std::invalid_argument("the simulated device cannot exchange this type");
  }
}

size_t SizeOf(C_DataType type) {
  return WithType(type, [](auto value) { return sizeof value; });
}

// The elements that one rank gets of a reduction: `count` from `first` on, of `sent`.
struct Share {
  size_t sent, first, count;
};

template <class T>
void Combine(const T* all, size_t ranks, Share share, C_CCLReduceOp op, T* target) {
  for (size_t i = 0; i < share.count; i++) {
    T total = all[share.first + i];
    for (size_t rank = 1; rank < ranks; rank++) {
      T value = all[rank * share.sent + share.first + i];
      if (op == MAX) total = std::max(total, value);
      else if (op == MIN) total = std::min(total, value);
      else if (op == PRODUCT) total = total * value;
      else total = total + value;
    }
    target[i] = op == AVG ? T(total / T(ranks)) : total;
  }
}

C_Status Reduce(void* source, void* target, Share share, C_DataType type, C_CCLReduceOp op,
                C_CCLComm comm, C_Stream stream) {
  size_t ranks = Setting("FAULT") == "does-not-sum" ? 1 : comm->ranks;
  return Exchange(comm, stream, source, share.sent * SizeOf(type), [=](const Bytes& all) {
    WithType(type, [&](auto value) {
      using T = decltype(value);
      Combine(reinterpret_cast<const T*>(all.data()), ranks, share, op, static_cast<T*>(target));
    });
  });
}

}  // namespace

void AddCollectives(C_DeviceInterface* api) {
  api->xccl_get_unique_id_size = [](size_t* bytes) {
    *bytes = kNameBytes;
    return C_SUCCESS;
  };
  api->xccl_get_unique_id = [](C_CCLRootId* id) {
    std::string name = "simulated-device-" + std::to_string(getpid()) + "-" +
                       std::to_string(std::random_device()());
    std::strncpy(static_cast<char*>(id->data), name.c_str(), kNameBytes);
    return C_SUCCESS;
  };
  api->xccl_comm_init_rank = Connect;
  api->xccl_destroy_comm = [](C_CCLComm) { return C_SUCCESS; };
  api->xccl_group_start = [] { return C_SUCCESS; };
  api->xccl_group_end = [] { return C_SUCCESS; };
  api->xccl_all_reduce = [](void* source, void* target, size_t count, C_DataType type,
                            C_CCLReduceOp op, C_CCLComm comm, C_Stream stream) {
    return Reduce(source, target, {count, 0, count}, type, op, comm, stream);
  };
  api->xccl_reduce = [](void* source, void* target, size_t count, C_DataType type,
                        C_CCLReduceOp op, size_t root, C_CCLComm comm, C_Stream stream) {
    Share share = {count, 0, comm->rank == root ? count : 0};
    return Reduce(source, target, share, type, op, comm, stream);
  };
  api->xccl_broadcast = [](void* data, size_t count, C_DataType type, size_t root, C_CCLComm comm,
                           C_Stream stream) {
    size_t bytes = count * SizeOf(type);
    return Exchange(comm, stream, data, bytes, [=](const Bytes& all) {
      std::memcpy(data, all.data() + root * bytes, bytes);
    });
  };
  api->xccl_all_gather = [](void* source, void* target, size_t count, C_DataType type,
                            C_CCLComm comm, C_Stream stream) {
    return Exchange(comm, stream, source, count * SizeOf(type), [=](const Bytes& all) {
      std::memcpy(target, all.data(), all.size());
    });
  };
}
