#include "on_host.h"

#include <cmath>
#include <cstring>

#include "device.h"
#include "paddle/phi/common/memory_utils.h"
#include "paddle/phi/core/tensor_utils.h"

namespace {

using phi::DataType;
using Memory = std::shared_ptr<phi::Allocation>;

constexpr int64_t kLarge = 1 << 22;  // elements

Memory HostMemory(size_t bytes) { return phi::memory_utils::AllocShared(phi::CPUPlace(), bytes); }

void Become(phi::DenseTensor* tensor, const Memory& memory, const phi::DenseTensorMeta& meta) {
  // An input whose shape alone matters has too little memory, which ResetHolder would refuse.
  *phi::DenseTensorUtils::GetMutableMeta(tensor) = {DataType::UINT8, phi::DDim({0})};
  tensor->ResetHolder(memory);
  *phi::DenseTensorUtils::GetMutableMeta(tensor) = meta;
}

// Paddle's own conversions cut the last bits off on a CPU, where a device rounds.
uint16_t Rounded(float value, DataType type) {
  if (type == DataType::FLOAT16) {
    _Float16 half = value;
    return __builtin_bit_cast(uint16_t, half);
  }
  uint32_t bits = __builtin_bit_cast(uint32_t, value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

float Widened(uint16_t bits, DataType type) {
  if (type == DataType::FLOAT16) return __builtin_bit_cast(_Float16, bits);
  return __builtin_bit_cast(float, uint32_t(bits) << 16);
}

}  // namespace

OnHost::~OnHost() {
  for (auto& [tensor, loan] : loans_) Become(tensor, loan.memory, loan.meta);
}

void OnHost::AddOutput(phi::DenseTensor* tensor) {
  if (tensor && !tensor->Holder() && tensor->numel() > kLarge) {
    phi::DenseTensor trial = *tensor;  // If it does not fit, fail before the host computes it.
    device_.Alloc(&trial, trial.dtype());
  }
  Lend(tensor, true);
  if (loans_.count(tensor)) loans_[tensor].is_output = true;
}

void OnHost::Lend(phi::DenseTensor* tensor, bool is_output) {
  if (!tensor || loans_.count(tensor)) return;
  Memory memory = tensor->Holder();
  phi::DenseTensorMeta meta = tensor->meta();
  bool is_widened = widens_ && IsHalf(meta.dtype);
  if (memory && memory->place() == phi::CPUPlace() && !is_widened) return;
  loans_[tensor] = {memory, meta};
  Memory host;
  if (is_widened) {
    if (memory && memory->ptr() && tensor->numel() * 2 + meta.offset <= memory->size()) {
      host = HostMemory(tensor->numel() * sizeof(float));
      auto* source = static_cast<const uint16_t*>(tensor->data());
      auto* target = static_cast<float*>(host->ptr());
      for (int64_t i = 0, n = tensor->numel(); i < n; i++) target[i] = Widened(source[i], meta.dtype);
    }
    meta.dtype = DataType::FLOAT32;
    meta.offset = 0;
  } else if (memory && memory->ptr()) {
    host = std::make_shared<phi::Allocation>(memory->ptr(), memory->size(), phi::CPUPlace());
    device_memory_[host] = memory;
  }
  // On a device Paddle frees more of the inputs that a gradient does not need than on the CPU.
  if (!host && memory && !is_output && tensor->numel() > 0) {
    host = HostMemory(meta.offset + tensor->numel() * phi::SizeOf(meta.dtype));
  }
  Become(tensor, host, meta);
}

void OnHost::DeliverOutputs() {
  for (auto& [tensor, loan] : loans_) {
    if (loan.is_output && tensor->Holder()) Deliver(tensor, loan);
  }
}

void OnHost::Deliver(phi::DenseTensor* tensor, Loan& loan) {
  phi::DenseTensorMeta meta = tensor->meta();
  size_t count = tensor->numel();
  if (widens_ && IsHalf(loan.meta.dtype) && meta.dtype == DataType::FLOAT32) {
    meta.dtype = loan.meta.dtype;
    Memory rounded = HostMemory(count * 2);
    auto* target = static_cast<uint16_t*>(rounded->ptr());
    auto* source = count ? tensor->data<float>() : nullptr;
    for (size_t i = 0; i < count; i++) target[i] = Rounded(source[i], meta.dtype);
    if (loan.memory && count * 2 + loan.meta.offset <= loan.memory->size()) {
      meta.offset = loan.meta.offset;
      WriteLater(static_cast<char*>(loan.memory->ptr()) + meta.offset, rounded, count * 2);
    } else {
      meta.offset = 0;
      loan.memory = DeviceMemoryFor(rounded);
    }
  } else {
    bool is_in_place = loan.memory && loan.memory->ptr() == tensor->Holder()->ptr();
    if (is_in_place && count && meta.is_contiguous()) Delay(tensor->data(), count * phi::SizeOf(meta.dtype));
    loan.memory = DeviceMemoryFor(tensor->Holder());
  }
  loan.meta = meta;
}

// Outputs that share memory on the host, with an input or with each other, do so on the device.
Memory OnHost::DeviceMemoryFor(const Memory& host) {
  Memory& memory = device_memory_[host];
  if (!memory) {
    phi::DenseTensor room;
    room.Resize({int64_t(host->size())});
    void* target = device_.Alloc(&room, DataType::UINT8);
    WriteLater(target, host, host->size());
    memory = room.Holder();
  }
  return memory;
}

// Takes back what a kernel has written in place. Until the stream gets there, it reads as NaN.
void OnHost::Delay(void* written, size_t bytes) {
  Memory result = HostMemory(bytes);
  std::memcpy(result->ptr(), written, bytes);
  std::memset(written, 0xFF, bytes);
  WriteLater(written, result, bytes);
}

void OnHost::WriteLater(void* target, Memory source, size_t bytes) {
  Enqueue(static_cast<C_Stream>(device_.stream()), [target, source, bytes] {
    if (bytes) std::memcpy(target, source->ptr(), bytes);
    return true;
  });
}
