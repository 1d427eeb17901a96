#pragma once

// The part of cuBLASLt's ABI that braze uses, as cublasLt.h declares it in CUDA 12 and 13.
// Every matrix is column-major, which is the library's default.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>

#include "runtime/cuda/driver.h"
#include "runtime/cuda/library.h"
#include "runtime/failure.h"

namespace braze::runtime::cuda::lt {

using Handle = struct HandleOpaque*;
using Operation = struct OperationOpaque*;
using Layout = struct LayoutOpaque*;
using Preference = struct PreferenceOpaque*;

enum class Status {
  Success = 0,
  NotInitialized = 1,
  AllocationFailed = 3,
  InvalidValue = 7,
  ArchitectureMismatch = 8,
  NotSupported = 15,
};

/// Whether `status` means only that the library declines this product, so a kernel can do it.
constexpr bool is_refusal(Status status) {
  return status == Status::InvalidValue || status == Status::ArchitectureMismatch ||
         status == Status::NotSupported;
}

enum class DataType { Float32 = 0, Float64 = 1, Float16 = 2, BFloat16 = 14 };
enum class ComputeType { Float32 = 68, Float64 = 70, Tf32 = 77 };

/// Each value is an int32_t: 1 to transpose the operand.
enum class OperationAttribute { TransposeA = 3, TransposeB = 4 };

enum class LayoutAttribute {
  BatchCount = 5,   // int32_t
  BatchStride = 6,  // int64_t, in elements
};

/// Each value is a uint32_t, except that MaxWorkspaceBytes is a uint64_t.
enum class PreferenceAttribute {
  MaxWorkspaceBytes = 1,
  ReductionSchemes = 3,
  AlignmentA = 5,
  AlignmentB = 6,
  AlignmentC = 7,
  AlignmentD = 8,
};

/// Partial sums of a split product are kept in the compute type, and added in a separate step.
inline constexpr uint32_t kReduceInComputeType = 2;

struct Algorithm {
  uint64_t data[8];
};

struct HeuristicResult {
  Algorithm algorithm;
  size_t workspace_bytes;
  Status status;
  float waves;
  int reserved[4];
};

template <typename... Parameters>
class Function {
 public:
  Function(const Library& library, const char* name)
      : function_(reinterpret_cast<Status (*)(Parameters...)>(library.symbol(name))), name_(name) {
    if (function_ == nullptr) fail(BRAZE_DEVICE_ERROR, "the cuBLASLt library lacks ", name);
  }

  /// Fails unless the call succeeds.
  void operator()(Parameters... arguments) const { check(function_(arguments...)); }

  void check(Status status) const {
    if (status == Status::Success) return;
    if (status == Status::AllocationFailed) fail(BRAZE_OUT_OF_MEMORY, name_, " ran out of memory");
    fail(BRAZE_DEVICE_ERROR, name_, " failed with status ", static_cast<int>(status));
  }

  /// Returns the status without failing: for callers that expect some errors, and for clean-up.
  Status attempt(Parameters... arguments) const { return function_(arguments...); }

 private:
  Status (*function_)(Parameters...);
  const char* name_;
};

struct Api {
  Library library;

  Function<Handle*> create{library, "cublasLtCreate"};

  /// The data type is that of alpha and beta.
  Function<Operation*, ComputeType, DataType> create_operation{library, "cublasLtMatmulDescCreate"};
  Function<Operation, OperationAttribute, const void*, size_t> set_operation{
      library, "cublasLtMatmulDescSetAttribute"};
  Function<Operation> destroy_operation{library, "cublasLtMatmulDescDestroy"};

  /// The numbers are the rows, the columns, and the stride between columns.
  Function<Layout*, DataType, uint64_t, uint64_t, int64_t> create_layout{
      library, "cublasLtMatrixLayoutCreate"};
  Function<Layout, LayoutAttribute, const void*, size_t> set_layout{
      library, "cublasLtMatrixLayoutSetAttribute"};
  Function<Layout> destroy_layout{library, "cublasLtMatrixLayoutDestroy"};

  Function<Preference*> create_preference{library, "cublasLtMatmulPreferenceCreate"};
  Function<Preference, PreferenceAttribute, const void*, size_t> set_preference{
      library, "cublasLtMatmulPreferenceSetAttribute"};
  Function<Preference> destroy_preference{library, "cublasLtMatmulPreferenceDestroy"};

  /// The layouts are of A, B, C and D. The last three arguments are the number of results wanted,
  /// the array for them, and the number found.
  Function<Handle, Operation, Layout, Layout, Layout, Layout, Preference, int, HeuristicResult*,
           int*>
      choose_algorithm{library, "cublasLtMatmulAlgoGetHeuristic"};

  /// D = alpha A B + beta C. Takes alpha, A, B, beta, C, D, the algorithm and its workspace.
  Function<Handle, Operation, const void*, const void*, Layout, const void*, Layout, const void*,
           const void*, Layout, void*, Layout, const Algorithm*, void*, size_t, Stream>
      multiply{library, "cublasLtMatmul"};
};

struct Destroy {
  void operator()(Operation operation) const { api->destroy_operation.attempt(operation); }
  void operator()(Layout layout) const { api->destroy_layout.attempt(layout); }
  void operator()(Preference preference) const { api->destroy_preference.attempt(preference); }

  const Api* api;
};

template <typename Pointer>
using Owned = std::unique_ptr<std::remove_pointer_t<Pointer>, Destroy>;

}  // namespace braze::runtime::cuda::lt
