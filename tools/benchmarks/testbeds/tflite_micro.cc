// Puts TFLite Micro behind C functions. Each operator has a function of its own, so that the
// linker drops those that a model does not register.
#include <new>

#include "tensorflow/lite/micro/kernels/add.h"
#include "tensorflow/lite/micro/kernels/conv.h"
#include "tensorflow/lite/micro/kernels/depthwise_conv.h"
#include "tensorflow/lite/micro/kernels/fully_connected.h"
#include "tensorflow/lite/micro/kernels/pooling.h"
#include "tensorflow/lite/micro/kernels/softmax.h"
#include "tensorflow/lite/micro/micro_interpreter.h"
#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

using namespace tflite;
using Resolver = MicroMutableOpResolver<8>;

// The harness runs no static constructors, so both objects are made in place.
alignas(Resolver) static char resolver_bytes[sizeof(Resolver)];
alignas(MicroInterpreter) static char interpreter_bytes[sizeof(MicroInterpreter)];
static Resolver *resolver;
static MicroInterpreter *interpreter;

static Resolver &operators() {
  if (!resolver) resolver = ::new (resolver_bytes) Resolver;
  return *resolver;
}

extern "C" {
void add_ADD() { operators().AddAdd(Register_ADD_INT8()); }
void add_AVERAGE_POOL_2D() { operators().AddAveragePool2D(Register_AVERAGE_POOL_2D_INT8()); }
void add_CONV_2D() { operators().AddConv2D(Register_CONV_2D_INT8()); }
void add_DEPTHWISE_CONV_2D() { operators().AddDepthwiseConv2D(Register_DEPTHWISE_CONV_2D_INT8()); }
void add_FULLY_CONNECTED() { operators().AddFullyConnected(Register_FULLY_CONNECTED_INT8()); }
void add_MEAN() { operators().AddMean(); }
void add_RESHAPE() { operators().AddReshape(); }
void add_SOFTMAX() { operators().AddSoftmax(Register_SOFTMAX_INT8()); }

int8_t *prepared_input(const void *file, uint8_t *arena, size_t bytes) {
  interpreter =
      ::new (interpreter_bytes) MicroInterpreter(GetModel(file), operators(), arena, bytes);
  if (interpreter->AllocateTensors() != kTfLiteOk) __builtin_trap();
  return interpreter->input(0)->data.int8;
}

const int8_t *invoked_output() {
  if (interpreter->Invoke() != kTfLiteOk) __builtin_trap();
  return interpreter->output(0)->data.int8;
}

uint32_t used_bytes() { return interpreter->arena_used_bytes(); }

// Newlib's own would bring in its heap and its system calls.
void abort() { __builtin_trap(); }
}

void operator delete(void *) noexcept {}
void operator delete(void *, size_t) noexcept {}
extern "C" void __cxa_pure_virtual() { __builtin_trap(); }
