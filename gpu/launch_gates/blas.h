// What the library's own definitions of cuBLAS's matrix products share. The dynamic loader binds
// callers to those, since the library comes first in its search, and they call the real ones.
#pragma once

#include <dlfcn.h>
#include <library_types.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "gpu/launch_gates/driver.h"
#include "gpu/launch_gates/gating.h"
#include "gpu/launch_gates/launch_gates.h"
#include "gpu/launch_gates/membership.h"
#include "gpu/launch_gates/product_cuts.h"

// A function of the real library, whose major version is kMajor.
#define LANEWAY_REAL(library, name) LANEWAY_REAL_TYPED(decltype(name), library, name)
#define LANEWAY_REAL_TYPED(Type, library, name)                                        \
  ([] {                                                                                \
    static auto* const found =                                                         \
        reinterpret_cast<Type*>(::laneway::gates::FindInBlas(library, kMajor, #name)); \
    return found;                                                                      \
  }())

// Exports `function` under each version that callers ask for. With no default version, a program
// that only looks for the name does not take this library for cuBLAS.
#define LANEWAY_REPLACE(library, name, function, parameters, arguments)       \
  LANEWAY_REPLACE_VERSION(12, library, name, function, parameters, arguments) \
  LANEWAY_REPLACE_VERSION(13, library, name, function, parameters, arguments)
#define LANEWAY_REPLACE_VERSION(major, library, name, function, parameters, arguments)        \
  extern "C" [[gnu::visibility("default")]] cublasStatus_t Replace_##name##major parameters { \
    return function<major> arguments;                                                         \
  }                                                                                           \
  __asm__(".symver Replace_" #name #major ", " #name "@" library ".so." #major);

namespace laneway::gates {

inline void* FindInBlas(const char* library, int major, const char* name) {
  const std::string file = std::string(library) + ".so." + std::to_string(major);
  void* opened = dlopen(file.c_str(), RTLD_LAZY);
  void* found = opened != nullptr ? dlsym(opened, name) : nullptr;
  if (found == nullptr) GiveUp(file + " has no " + name);
  return found;
}

// 0 for the types whose products stay whole: those come with scales or layouts of their own.
inline std::int64_t ElementBytes(cudaDataType type) {
  if (type == CUDA_R_16F || type == CUDA_R_16BF) return 2;
  if (type == CUDA_R_32F) return 4;
  return type == CUDA_R_64F ? 8 : 0;
}

// One of a product's matrices, by columns.
struct Matrix {
  // The address of an element of the matrix as the product uses it.
  [[nodiscard]] void* At(std::int64_t row, std::int64_t column, std::int64_t batch = 0) const {
    const std::int64_t offset = transposed ? column + (row * leading) : row + (column * leading);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): only the result is written to.
    return static_cast<std::byte*>(const_cast<void*>(data)) +
           ((offset + (batch * stride)) * ElementBytes(type));
  }

  const void* data = nullptr;
  cudaDataType type{};
  std::int64_t leading = 0;
  bool transposed = false;
  std::int64_t stride = 0;  // From one of a batch to the next.
};

// c = a b.
struct Product {
  // Whether it may be long, and cuBLAS would take its sizes. One that it refuses is refused whole.
  [[nodiscard]] bool IsWorthTiming() const {
    const auto fits = [](const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
      return ElementBytes(matrix.type) != 0 && matrix.data != nullptr && rows > 0 && columns > 0 &&
             matrix.leading >= (matrix.transposed ? columns : rows);
    };
    return MayBeLong(Guess()) && fits(a, size.m, size.k) && fits(b, size.k, size.n) &&
           fits(c, size.m, size.n);
  }

  [[nodiscard]] double Guess() const {
    const auto m = static_cast<double>(size.m);
    const auto n = static_cast<double>(size.n);
    const auto k = static_cast<double>(size.k);
    const auto bytes = static_cast<double>(ElementBytes(a.type));
    // Each doubling of the elements' size halves the tensor cores' rate.
    return static_cast<double>(size.batch) *
           std::max(GuessNanoseconds(m * n * k * bytes, 0),
                    GuessNanoseconds(0, ((m * k) + (k * n) + (m * n)) * bytes));
  }

  [[nodiscard]] std::uint64_t Key() const {
    std::uint64_t key = 0;
    for (const std::int64_t value : {size.m, size.n, size.k, size.batch}) key = MixKey(key, value);
    for (const Matrix* matrix : {&a, &b, &c}) {
      key = MixKey(MixKey(key, (2 * matrix->leading) + (matrix->transposed ? 1 : 0)), matrix->type);
    }
    return key;
  }

  ProductSize size;
  Matrix a;
  Matrix b;
  Matrix c;
};

inline std::int64_t SmsToFill() {
  if (FencedSms() != 0) return FencedSms();
  CUdevice device = 0;
  int sms = 1;
  LANEWAY_CU_TYPED(CUresult(CUdevice*), "cuCtxGetDevice", &device);
  LANEWAY_CU(cuDeviceGetAttribute, &sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  return sms;
}

}  // namespace laneway::gates
