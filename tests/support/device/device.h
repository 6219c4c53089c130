// What the parts of the simulated device share. __init__.py describes the device.
#pragma once

#include <functional>
#include <string>

#include "paddle/phi/backends/device_ext.h"

// The value of the environment variable SIMULATED_DEVICE_<name>.
std::string Setting(const std::string& name, const std::string& fallback = "");

// Work for a stream. It returns whether it has succeeded.
using Work = std::function<bool()>;

// Adds work to a stream, which does it only when somebody waits for it.
C_Status Enqueue(C_Stream stream, Work work);
// Does all the work that a stream has, and what that work waits for on other streams.
C_Status Finish(C_Stream stream);
C_Status FinishAllStreams();

void AddStreams(C_DeviceInterface* api);
void AddMemory(C_DeviceInterface* api);
void AddCollectives(C_DeviceInterface* api);
void AddProfiler(C_DeviceInterface* api);
void AddKernels(const std::string& device_type);

// Shows a kernel in the profiler's trace, as having run while this object lived.
class TracedKernel {
 public:
  TracedKernel(const std::string& name, int device);
  ~TracedKernel();

 private:
  const std::string& name_;
  int device_;
  uint64_t start_;
};
