// Gives the device every kernel that the CPU has for dense tensors, and each fp32 kernel in fp16
// and bf16 too. Those compute in fp32 and round their results, as real devices do.
//
// Paddle calls a kernel as a plain function with that kernel's own arguments, and describes them
// in its registry. libffi makes such a function from the description.
#include <ffi.h>

#include <set>

#include "device.h"
#include "on_host.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/backends/cpu/cpu_context.h"
#include "paddle/phi/core/generator.h"
#include "paddle/phi/core/kernel_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace {

using phi::AttributeType;
using phi::DataType;
using phi::DenseTensor;
using Tensors = std::vector<DenseTensor*>;
using TensorsOf = Tensors (*)(void* argument);

// These address memory by strides and offsets, so they must see it in its own type.
const std::set<std::string> kNeverWidened = {"coalesce_tensor", "contiguous", "strided_copy"};

Tensors Single(void* argument) { return {static_cast<DenseTensor*>(argument)}; }

Tensors OptionalSingle(void* argument) {
  return {static_cast<paddle::optional<DenseTensor>*>(argument)->get_ptr()};
}

Tensors List(void* argument) { return *static_cast<Tensors*>(argument); }

Tensors OptionalList(void* argument) {
  return static_cast<paddle::optional<Tensors>*>(argument)->get_value_or({});
}

// How to find the tensors in each kind of argument.
const std::map<std::type_index, TensorsOf> kTensorArguments = {
    {typeid(DenseTensor), Single},
    {typeid(DenseTensor*), Single},
    {typeid(paddle::optional<DenseTensor>), OptionalSingle},
    {typeid(std::vector<DenseTensor*>), List},
    {typeid(std::vector<const DenseTensor*>), List},
    {typeid(std::vector<const phi::TensorBase*>), List},
    {typeid(paddle::optional<std::vector<const DenseTensor*>>), OptionalList},
};

// Any other attribute is passed by its address.
const std::map<AttributeType, ffi_type*> kPassedByValue = {
    {AttributeType::BOOL, &ffi_type_uint8},       {AttributeType::INT32, &ffi_type_sint32},
    {AttributeType::INT64, &ffi_type_sint64},     {AttributeType::FLOAT32, &ffi_type_float},
    {AttributeType::FLOAT64, &ffi_type_double},   {AttributeType::DATA_TYPE, &ffi_type_sint32},
    {AttributeType::DATA_LAYOUT, &ffi_type_sint32},
};

bool CanWrap(const phi::Kernel& kernel) {
  const phi::KernelArgsDef& arguments = kernel.args_def();
  bool can = kernel.GetKernelRegisteredType() == phi::KernelRegisteredType::FUNCTION;
  for (auto& input : arguments.input_defs()) can &= kTensorArguments.count(input.type_index);
  for (auto& output : arguments.output_defs()) can &= kTensorArguments.count(output.type_index);
  for (auto& other : arguments.attribute_defs()) can &= other.type_index != AttributeType::PLACE;
  return can;
}

// One kernel of the device. It lives as long as the process.
class DeviceKernel {
 public:
  DeviceKernel(const std::string& name, const phi::Kernel& on_cpu)
      : name_(name), on_cpu_(on_cpu), widens_(!kNeverWidened.count(name)) {}

  phi::Kernel ForRegistry(phi::KernelKey key) {
    phi::Kernel kernel([this](phi::KernelContext* context) { CallWithContext(context); },
                       MakeFunction());
    *kernel.mutable_args_def() = on_cpu_.args_def();
    auto place = [&](phi::TensorArgDef& argument) {
      if (argument.backend == phi::Backend::CPU) argument.backend = key.backend();
      if (argument.dtype == DataType::FLOAT32 && IsHalf(key.dtype())) argument.dtype = key.dtype();
    };
    for (auto& input : kernel.mutable_args_def()->input_defs()) place(input);
    for (auto& output : kernel.mutable_args_def()->output_defs()) place(output);
    return kernel;
  }

 private:
  void* MakeFunction() {
    const phi::KernelArgsDef& arguments = on_cpu_.args_def();
    types_.assign(1 + arguments.input_defs().size(), &ffi_type_pointer);
    for (auto& attribute : arguments.attribute_defs()) {
      auto found = kPassedByValue.find(attribute.type_index);
      types_.push_back(found == kPassedByValue.end() ? &ffi_type_pointer : found->second);
    }
    types_.insert(types_.end(), arguments.output_defs().size(), &ffi_type_pointer);
    ffi_prep_cif(&signature_, FFI_DEFAULT_ABI, types_.size(), &ffi_type_void, types_.data());
    void* function;
    auto* closure = static_cast<ffi_closure*>(ffi_closure_alloc(sizeof(ffi_closure), &function));
    auto call = [](ffi_cif*, void*, void** values, void* self) {
      static_cast<DeviceKernel*>(self)->Call(values);
    };
    ffi_prep_closure_loc(closure, &signature_, call, this, function);
    return function;
  }

  // `values` points to the device's context, the inputs, the attributes and the outputs.
  void Call(void** values) {
    const phi::KernelArgsDef& arguments = on_cpu_.args_def();
    auto& context = *static_cast<phi::DeviceContext**>(values[0]);
    void** value = values + 1;
    auto collect = [&](const auto& descriptions) {
      Tensors all;
      for (auto& description : descriptions) {
        Tensors some = kTensorArguments.at(description.type_index)(*static_cast<void**>(*value++));
        all.insert(all.end(), some.begin(), some.end());
      }
      return all;
    };
    Tensors inputs = collect(arguments.input_defs());
    for (auto& attribute : arguments.attribute_defs()) {
      auto* type = static_cast<DataType*>(*value++);
      bool is_type = attribute.type_index == AttributeType::DATA_TYPE;
      if (widens_ && is_type && IsHalf(*type)) *type = DataType::FLOAT32;
    }
    Tensors outputs = collect(arguments.output_defs());
    Run(static_cast<phi::CustomContext&>(*context), inputs, outputs, [&](phi::DeviceContext* cpu) {
      context = cpu;
      ffi_call(&signature_, on_cpu_.GetVariadicKernelFn<void (*)()>(), nullptr, values);
    });
  }

  // Paddle's older operators come this way.
  void CallWithContext(phi::KernelContext* context) {
    Tensors inputs, outputs;
    for (size_t i = 0; i < context->InputsSize(); i++) {
      auto* input = const_cast<phi::TensorBase*>(context->MutableInputAt(i));
      inputs.push_back(static_cast<DenseTensor*>(input));
    }
    for (size_t i = 0; i < context->OutputsSize(); i++) {
      outputs.push_back(context->MutableOutputAt<DenseTensor>(i));
    }
    auto& device = context->GetDeviceContext<phi::CustomContext>();
    Run(device, inputs, outputs, [&](phi::DeviceContext* cpu) {
      phi::KernelContext on_cpu = *context;
      on_cpu.SetDeviceContext(cpu);
      on_cpu_(&on_cpu);
    });
  }

  void Run(const phi::CustomContext& device, const Tensors& inputs, const Tensors& outputs,
           const std::function<void(phi::DeviceContext*)>& compute) {
    device.Wait();  // The kernel runs now, so it needs what its stream has done so far.
    TracedKernel traced(name_, device.GetPlace().GetDeviceId());
    RefuseMixedTypes(inputs);
    OnHost on_host(device, widens_);
    for (DenseTensor* input : inputs) on_host.AddInput(input);
    for (DenseTensor* output : outputs) on_host.AddOutput(output);
    static phi::CPUContext& cpu = OwnCpuContext();
    cpu.SetGenerator(device.GetGenerator());
    compute(&cpu);
    on_host.DeliverOutputs();
  }

  // Widening would hide this mistake, for which a real kernel raises an error.
  void RefuseMixedTypes(const Tensors& inputs) {
    bool has_fp32_weights = name_.find("norm") != std::string::npos;
    std::set<DataType> types;
    for (DenseTensor* input : inputs) {
      bool is_given = input && input->initialized();
      if (is_given && (IsHalf(input->dtype()) || input->dtype() == DataType::FLOAT32)) {
        types.insert(input->dtype());
      }
    }
    if (types.size() > 1 && !has_fp32_weights) {
      throw std::invalid_argument("the kernel " + name_ + " is given several types of floats");
    }
  }

  static phi::CPUContext& OwnCpuContext() {
    phi::DeviceContext* shared = phi::DeviceContextPool::Instance().Get(phi::CPUPlace());
    auto* own = new phi::CPUContext;
    own->SetAllocator(&shared->GetAllocator());
    own->SetHostAllocator(&shared->GetHostAllocator());
    own->SetZeroAllocator(&shared->GetZeroAllocator());
    own->SetHostZeroAllocator(&shared->GetHostZeroAllocator());
    own->SetHostGenerator(shared->GetHostGenerator());
    return *own;
  }

  std::string name_;
  phi::Kernel on_cpu_;
  bool widens_;
  std::vector<ffi_type*> types_;
  ffi_cif signature_;
};

bool IsLacking(const std::string& name) {
  return ("," + Setting("LACKS") + ",").find("," + name + ",") != std::string::npos;
}

}  // namespace

void AddKernels(const std::string& device_type) {
  size_t id = phi::CustomRegisteredDeviceMap::Instance().GetOrRegisterGlobalDeviceTypeId(device_type);
  auto backend = static_cast<phi::Backend>(size_t(phi::Backend::NUM_BACKENDS) + id);
  constexpr auto layout = phi::DataLayout::ALL_LAYOUT;
  for (auto& [name, kernels] : phi::KernelFactory::Instance().kernels()) {
    std::map<DataType, phi::Kernel> on_cpu;
    for (auto& [key, kernel] : kernels) {
      bool is_plain = key.backend() == phi::Backend::CPU && key.layout() == layout;
      bool paddle_has_one = kernels.count({phi::Backend::CUSTOM, layout, key.dtype()});
      if (is_plain && !paddle_has_one && CanWrap(kernel)) on_cpu[key.dtype()] = kernel;
    }
    if (on_cpu.count(DataType::FLOAT32) && !kNeverWidened.count(name)) {
      on_cpu[DataType::FLOAT16] = on_cpu[DataType::BFLOAT16] = on_cpu[DataType::FLOAT32];
    }
    if (IsLacking(name)) continue;
    for (auto& [type, kernel] : on_cpu) {
      phi::KernelKey key(backend, layout, type);
      kernels[key] = (new DeviceKernel(name, kernel))->ForRegistry(key);
    }
  }
}
