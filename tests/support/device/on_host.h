// Lends the tensors of one kernel call to a CPU kernel.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "paddle/phi/backends/custom/custom_context.h"
#include "paddle/phi/core/dense_tensor.h"

inline bool IsHalf(phi::DataType type) {
  return type == phi::DataType::FLOAT16 || type == phi::DataType::BFLOAT16;
}

// While this object lives, each tensor that it has been given claims to lie in host memory.
class OnHost {
 public:
  // With `widens`, tensors in half precision appear as fp32, and results are rounded back.
  OnHost(const phi::CustomContext& device, bool widens) : device_(device), widens_(widens) {}
  ~OnHost();

  void AddInput(phi::DenseTensor* tensor) { Lend(tensor, false); }
  void AddOutput(phi::DenseTensor* tensor);
  // Call it after the kernel. The results reach the device's memory when its stream gets there.
  void DeliverOutputs();

 private:
  using Memory = std::shared_ptr<phi::Allocation>;
  struct Loan {
    Memory memory;
    phi::DenseTensorMeta meta;
    bool is_output = false;
  };

  void Lend(phi::DenseTensor* tensor, bool is_output);
  void Deliver(phi::DenseTensor* tensor, Loan& loan);
  Memory DeviceMemoryFor(const Memory& host);
  void Delay(void* written, size_t bytes);
  void WriteLater(void* target, Memory source, size_t bytes);

  const phi::CustomContext& device_;
  bool widens_;
  std::map<phi::DenseTensor*, Loan> loans_;  // what each tensor is, or will be, on the device
  std::map<Memory, Memory> device_memory_;   // by the host memory that stands for it
};
