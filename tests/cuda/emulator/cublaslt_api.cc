// The cuBLASLt double. It has one algorithm, which demands all the alignment that the caller's
// preferences allow, and all the workspace up to kMostWorkspace.

#include <algorithm>
#include <bit>
#include <cstring>

#include "machine.h"
#include "product.h"

using namespace braze::emulator;

namespace {

/// Both a caller's preferences and, inside a cublasLtMatmulAlgo_t, an algorithm's demands.
struct Limits {
  uint64_t workspace_bytes = 0;
  uint32_t reduction_schemes = CUBLASLT_REDUCTION_SCHEME_MASK;
  /// Of A, B, C and D.
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
};

constexpr uint64_t kMostWorkspace = 64 << 10;
constexpr uint32_t kWorkspaceAlignment = 256;

struct Library {
  /// Maps each handle to the card that was current when the handle was made.
  Handles<cublasLtHandle_t, int> handles{"cuBLASLt handle", /*is_counted=*/false};
  Handles<cublasLtMatmulDesc_t, Operation> operations{"operation"};
  Handles<cublasLtMatrixLayout_t, Layout> layouts{"layout"};
  Handles<cublasLtMatmulPreference_t, Limits> preferences{"preference"};
};

Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

cublasStatus_t status_of(CUresult code) {
  switch (code) {
    case CUDA_SUCCESS:
      return CUBLAS_STATUS_SUCCESS;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
      return CUBLAS_STATUS_INVALID_VALUE;
    case CUDA_ERROR_OUT_OF_MEMORY:
      return CUBLAS_STATUS_ALLOC_FAILED;
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_INVALID_CONTEXT:
      return CUBLAS_STATUS_NOT_INITIALIZED;
    case CUDA_ERROR_NOT_SUPPORTED:
      return CUBLAS_STATUS_NOT_SUPPORTED;
    default:
      return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

cublasStatus_t library_call(const std::function<void()>& body) { return status_of(call(body)); }

template <typename Handle, typename Object>
cublasStatus_t destroy(Handles<Handle, Object>& handles, Handle handle) {
  return status_of(releasing_call([&] { handles.remove(handle); }));
}

template <typename T>
void assign(T& attribute, const void* value, size_t size) {
  require(value && size == sizeof attribute, CUDA_ERROR_INVALID_VALUE,
          "the value's size is not the attribute's");
  std::memcpy(&attribute, value, size);
}

[[noreturn]] void refuse_attribute() {
  fail(CUDA_ERROR_NOT_SUPPORTED, "the attribute is not emulated");
}

Product checked_product(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                        const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  check_owner(library().handles[handle], "cuBLASLt handle");
  Product product = {library().operations[operation], {}};
  for (size_t i = 0; i < layouts.size(); ++i) product.layouts[i] = library().layouts[layouts[i]];
  product.check();
  return product;
}

CUdeviceptr checked_address(const void* pointer, size_t size, uint32_t alignment) {
  const auto address = reinterpret_cast<CUdeviceptr>(pointer);
  machine().memory.check_range(address, size);
  if (address % alignment != 0) {
    fail(CUDA_ERROR_NOT_SUPPORTED, "{:#x} is not aligned to {} bytes", address, alignment);
  }
  return address;
}

double load_scale(const void* value, cudaDataType type) {
  require(value != nullptr, CUDA_ERROR_INVALID_VALUE, "alpha or beta is null");
  return type == CUDA_R_64F ? *static_cast<const double*>(value)
                            : *static_cast<const float*>(value);
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return library_call([&] {
    healthy_context().forbid_unsafe_call();
    result(handle) = library().handles.add(current_context().card());
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy(library().handles, handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute_type, cudaDataType scale_type) {
  return library_call(
      [&] { result(operation) = library().operations.add({compute_type, scale_type}); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t size) {
  return library_call([&] {
    Operation& operation = library().operations[handle];
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSA)
      return assign(operation.transposes_a, value, size);
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSB)
      return assign(operation.transposes_b, value, size);
    refuse_attribute();
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy(library().operations, operation);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t column_stride) {
  return library_call([&] {
    result(layout) = library().layouts.add(
        {type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), column_stride});
  });
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t size) {
  return library_call([&] {
    Layout& layout = library().layouts[handle];
    switch (attribute) {
      case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT:
        return assign(layout.batch, value, size);
      case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
        return assign(layout.batch_stride, value, size);
      default:
        refuse_attribute();
    }
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(library().layouts, layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return library_call([&] { result(preference) = library().preferences.add({}); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t size) {
  return library_call([&] {
    Limits& limits = library().preferences[handle];
    switch (attribute) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return assign(limits.workspace_bytes, value, size);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return assign(limits.reduction_schemes, value, size);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
        return assign(limits.alignments[0], value, size);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
        return assign(limits.alignments[1], value, size);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
        return assign(limits.alignments[2], value, size);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return assign(limits.alignments[3], value, size);
      default:
        refuse_attribute();
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(library().preferences, preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  return library_call([&] {
    result(found) = 0;
    require(wanted > 0, CUDA_ERROR_INVALID_VALUE, "no results are wanted");
    const Product product = checked_product(handle, operation, {a, b, c, d});
    Limits demands = library().preferences[preference];
    for (const uint32_t alignment : demands.alignments) {
      require(std::has_single_bit(alignment) && alignment >= product.layouts[0].element_bytes(),
              CUDA_ERROR_NOT_SUPPORTED, "no algorithm has that alignment");
    }
    if (machine().settings.declines_products) return;
    demands.workspace_bytes = std::min(demands.workspace_bytes, kMostWorkspace);
    result(results) = {};
    std::memcpy(&results->algo, &demands, sizeof demands);
    results->workspaceSize = demands.workspace_bytes;
    *found = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  return library_call([&] {
    Context& context = healthy_context();
    const Product product =
        checked_product(handle, operation, {a_layout, b_layout, c_layout, d_layout});
    Limits demands;
    if (algorithm) std::memcpy(static_cast<void*>(&demands), algorithm, sizeof demands);
    require(std::ranges::all_of(demands.alignments, std::has_single_bit<uint32_t>),
            CUDA_ERROR_INVALID_VALUE, "the algorithm did not come from the heuristic");
    require(workspace_bytes >= demands.workspace_bytes, CUDA_ERROR_INVALID_VALUE,
            "the workspace is too small for the algorithm");
    const CUdeviceptr scratch =
        workspace_bytes > 0 ? checked_address(workspace, workspace_bytes, kWorkspaceAlignment) : 0;

    const std::array<const void*, 4> pointers = {a, b, c, d};
    std::array<CUdeviceptr, 4> addresses = {};
    for (size_t i = 0; i < pointers.size(); ++i) {
      addresses[i] =
          checked_address(pointers[i], product.layouts[i].extent_bytes(), demands.alignments[i]);
    }

    const cudaDataType scale_type = product.operation.scale_type;
    const Work multiply = [=, alpha = load_scale(alpha, scale_type),
                           beta = load_scale(beta, scale_type), card = context.card()] {
      const auto access = [&](CUdeviceptr at) { return machine().memory.access(at, card); };
      if (scratch) std::memset(access(scratch), kPoison, demands.workspace_bytes);
      product.compute(
          alpha, beta,
          {access(addresses[0]), access(addresses[1]), access(addresses[2]), access(addresses[3])});
    };
    context.enqueue(find_stream(stream), named("cublasLtMatmul", multiply));
    ++machine().counts.products;
  });
}
