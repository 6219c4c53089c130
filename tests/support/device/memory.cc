// The device's memory, which is host memory up to a limit, and the copies to and from it.
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "device.h"

namespace {

constexpr size_t kAlignment = 256;
std::atomic<size_t> allocated = 0;

size_t Capacity() { return std::stoul(Setting("MEGABYTES", "8192")) << 20; }

C_Status CopyNow(C_Device, void* target, const void* source, size_t bytes) {
  std::memmove(target, source, bytes);
  return C_SUCCESS;
}

C_Status CopyLater(C_Device device, C_Stream stream, void* target, const void* source,
                   size_t bytes) {
  return Enqueue(stream, [=] { return CopyNow(device, target, source, bytes) == C_SUCCESS; });
}

// As real drivers do, it takes the host's bytes before it returns: their owner may free them.
C_Status UploadLater(C_Device, C_Stream stream, void* target, const void* source, size_t bytes) {
  auto* first = static_cast<const char*>(source);
  return Enqueue(stream, [target, taken = std::vector<char>(first, first + bytes)] {
    std::memcpy(target, taken.data(), taken.size());
    return true;
  });
}

}  // namespace

void AddMemory(C_DeviceInterface* api) {
  api->device_memory_allocate = [](C_Device, void** memory, size_t bytes) {
    if (allocated + bytes > Capacity() || posix_memalign(memory, kAlignment, bytes)) {
      return C_FAILED;
    }
    allocated += bytes;
    return C_SUCCESS;
  };
  api->device_memory_deallocate = [](C_Device, void* memory, size_t bytes) {
    FinishAllStreams();
    std::free(memory);
    allocated -= bytes;
    return C_SUCCESS;
  };
  api->device_memory_set = [](C_Device, void* memory, unsigned char value, size_t bytes) {
    C_Status status = FinishAllStreams();
    std::memset(memory, value, bytes);
    return status;
  };
  api->device_memory_stats = [](C_Device, size_t* capacity, size_t* unused) {
    *capacity = Capacity();
    *unused = *capacity - allocated;
    return C_SUCCESS;
  };
  api->device_min_chunk_size = [](C_Device, size_t* bytes) {
    *bytes = kAlignment;
    return C_SUCCESS;
  };
  api->memory_copy_h2d = CopyNow;
  api->memory_copy_d2h = CopyNow;
  api->memory_copy_d2d = CopyNow;
  api->async_memory_copy_h2d = UploadLater;
  api->async_memory_copy_d2h = CopyLater;
  api->async_memory_copy_d2d = CopyLater;
}
