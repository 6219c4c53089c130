// Reports the device's kernels to Paddle's profiler.
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <vector>

#include "device.h"
#include "paddle/phi/api/profiler/trace_event_collector.h"

namespace {

struct Launch {
  std::string name;
  int device;
  uint64_t thread, start, end;
};

bool is_tracing = false;
std::vector<Launch> launches;

uint64_t Nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Paddle shows a kernel only together with the host's call that has launched it.
C_Status Report(C_Profiler profiler, uint64_t, void*) {
  auto* collector = reinterpret_cast<phi::TraceEventCollector*>(profiler);
  uint32_t number = 0;
  for (const auto& [name, device, thread, start, end] : launches) {
    number++;
    collector->AddRuntimeEvent({"launch", start, end, uint64_t(getpid()), thread, number, 0});
    collector->AddDeviceEvent({name, phi::TracerEventType::Kernel, start, end, uint64_t(device), 0,
                               0, number, phi::KernelEventInfo{}});
  }
  launches.clear();
  return C_SUCCESS;
}

}  // namespace

TracedKernel::TracedKernel(const std::string& name, int device)
    : name_(name), device_(device), start_(Nanoseconds()) {}

TracedKernel::~TracedKernel() {
  if (!is_tracing) return;
  launches.push_back({name_, device_, uint64_t(syscall(SYS_gettid)), start_, Nanoseconds()});
}

void AddProfiler(C_DeviceInterface* api) {
  api->profiler_initialize = [](C_Profiler, void**) { return C_SUCCESS; };
  api->profiler_finalize = [](C_Profiler, void*) { return C_SUCCESS; };
  api->profiler_prepare_tracing = [](C_Profiler, void*) { return C_SUCCESS; };
  api->profiler_start_tracing = [](C_Profiler, void*) {
    is_tracing = true;
    return C_SUCCESS;
  };
  api->profiler_stop_tracing = [](C_Profiler, void*) {
    is_tracing = false;
    return C_SUCCESS;
  };
  api->profiler_collect_trace_data = Report;
}
