// The entry point through which Paddle loads the simulated device.
#include <cstdlib>

#include "device.h"

namespace {

constexpr size_t kDevices = 4;
thread_local int current_device = 0;

void AddDevices(C_DeviceInterface* api) {
  api->get_device_count = [](size_t* count) {
    *count = kDevices;
    return C_SUCCESS;
  };
  api->get_device_list = [](size_t* numbers) {
    for (size_t number = 0; number < kDevices; number++) numbers[number] = number;
    return C_SUCCESS;
  };
  api->set_device = [](C_Device device) {
    current_device = device->id;
    return C_SUCCESS;
  };
  api->get_device = [](C_Device device) {
    device->id = current_device;
    return C_SUCCESS;
  };
}

}  // namespace

std::string Setting(const std::string& name, const std::string& fallback) {
  const char* value = std::getenv(("SIMULATED_DEVICE_" + name).c_str());
  return value ? value : fallback;
}

extern "C" void InitPlugin(CustomRuntimeParams* params) {
  static std::string name = Setting("NAME", "npu");
  static std::string model = "simulated";
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(params);
  params->device_type = name.data();
  params->sub_device_type = model.data();
  C_DeviceInterface* api = params->interface;
  *api = C_DeviceInterface{};
  api->size = sizeof(C_DeviceInterface);
  AddDevices(api);
  AddStreams(api);
  AddMemory(api);
  AddCollectives(api);
  AddProfiler(api);
  AddKernels(name);
}
