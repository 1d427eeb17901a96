#include "runtime/cuda/products.h"

#include "runtime/cuda/context.h"

#include "braze/runtime.h"

namespace braze::runtime::cuda {
namespace {

/// The workspace that NVIDIA recommends for Hopper. Only what an algorithm asks for is allocated.
constexpr uint64_t kMostWorkspaceBytes = 32 << 20;
constexpr size_t kMostPreparedProducts = 4096;

lt::DataType data_type(int64_t dtype) {
  if (dtype == BRAZE_FLOAT16) return lt::DataType::Float16;
  if (dtype == BRAZE_BFLOAT16) return lt::DataType::BFloat16;
  return dtype == BRAZE_FLOAT64 ? lt::DataType::Float64 : lt::DataType::Float32;
}

lt::ComputeType compute_type(const ProductShape& shape) {
  if (shape.dtype == BRAZE_FLOAT64) return lt::ComputeType::Float64;
  if (shape.dtype == BRAZE_FLOAT32 && shape.allows_tf32) return lt::ComputeType::Tf32;
  return lt::ComputeType::Float32;
}

/// Alpha and beta, in the compute type.
struct Scales {
  const void* one;
  const void* zero;
};

Scales scales_for(int64_t dtype) {
  static constexpr float kFloats[] = {1, 0};
  static constexpr double kDoubles[] = {1, 0};
  return dtype == BRAZE_FLOAT64 ? Scales{&kDoubles[0], &kDoubles[1]}
                                : Scales{&kFloats[0], &kFloats[1]};
}

lt::Owned<lt::Operation> make_operation(const lt::Api& api, const ProductShape& shape) {
  lt::Operation operation = nullptr;
  api.create_operation(&operation, compute_type(shape),
                       data_type(shape.dtype == BRAZE_FLOAT64 ? BRAZE_FLOAT64 : BRAZE_FLOAT32));
  lt::Owned<lt::Operation> owned(operation, {&api});
  const auto set = [&](lt::OperationAttribute attribute, int32_t value) {
    api.set_operation(operation, attribute, &value, sizeof value);
  };
  set(lt::OperationAttribute::TransposeA, shape.a.is_transposed);
  set(lt::OperationAttribute::TransposeB, shape.b.is_transposed);
  return owned;
}

lt::Owned<lt::Layout> make_layout(const lt::Api& api, const ProductShape& shape,
                                  const StoredMatrix& matrix) {
  lt::Layout layout = nullptr;
  api.create_layout(&layout, data_type(shape.dtype), matrix.rows, matrix.columns,
                    matrix.column_stride);
  lt::Owned<lt::Layout> owned(layout, {&api});
  const auto set = [&](lt::LayoutAttribute attribute, auto value) {
    api.set_layout(layout, attribute, &value, sizeof value);
  };
  set(lt::LayoutAttribute::BatchCount, shape.batch);
  set(lt::LayoutAttribute::BatchStride, matrix.batch_stride);
  return owned;
}

lt::Owned<lt::Preference> make_preference(const lt::Api& api, const ProductShape& shape) {
  lt::Preference preference = nullptr;
  api.create_preference(&preference);
  lt::Owned<lt::Preference> owned(preference, {&api});
  const auto set = [&](lt::PreferenceAttribute attribute, auto value) {
    api.set_preference(preference, attribute, &value, sizeof value);
  };
  set(lt::PreferenceAttribute::MaxWorkspaceBytes, kMostWorkspaceBytes);
  // The other schemes round partial sums to the output's type.
  set(lt::PreferenceAttribute::ReductionSchemes, lt::kReduceInComputeType);
  set(lt::PreferenceAttribute::AlignmentA, shape.a.alignment);
  set(lt::PreferenceAttribute::AlignmentB, shape.b.alignment);
  set(lt::PreferenceAttribute::AlignmentC, shape.c.alignment);
  set(lt::PreferenceAttribute::AlignmentD, shape.c.alignment);
  return owned;
}

}  // namespace

bool ProductLibrary::is_available() {
  const std::scoped_lock lock(mutex_);
  if (!has_looked_) load();
  has_looked_ = true;
  return handle_ != nullptr;
}

void ProductLibrary::load() {
  const auto library = Library::find("BRAZE_CUBLASLT", "cublasLt", "cublas");
  if (!library) return;
  api_ = lt::Api{*library};
  // Destroying a handle waits for the whole card, so each card keeps one for good.
  static std::mutex mutex;
  static auto& handles = *new std::map<std::pair<void*, int>, lt::Handle>;
  const std::scoped_lock lock(mutex);
  lt::Handle& handle = handles[{library->symbol("cublasLtCreate"), current_device()}];
  if (handle == nullptr) {
    lt::Handle made = nullptr;
    const lt::Status status = api_->create.attempt(&made);
    // This happens when, for example, the library is for a newer CUDA than the driver supports.
    if (status == lt::Status::NotInitialized) return;
    api_->create.check(status);
    handle = made;
  }
  handle_ = handle;
}

std::optional<ProductLauncher::PreparedProduct> ProductLauncher::prepare(
    const ProductShape& shape) const {
  const lt::Api& api = library_.api();
  PreparedProduct prepared = {.operation = make_operation(api, shape),
                              .a = make_layout(api, shape, shape.a),
                              .b = make_layout(api, shape, shape.b),
                              .c = make_layout(api, shape, shape.c),
                              .choice = {}};
  int found = 0;
  const lt::Status status =
      api.choose_algorithm.attempt(library_.handle(), prepared.operation.get(), prepared.a.get(),
                                   prepared.b.get(), prepared.c.get(), prepared.c.get(),
                                   make_preference(api, shape).get(), 1, &prepared.choice, &found);
  if (lt::is_refusal(status)) return std::nullopt;
  api.choose_algorithm.check(status);
  if (found == 0 || prepared.choice.status != lt::Status::Success) return std::nullopt;
  return prepared;
}

std::optional<ProductLauncher::PreparedProduct>& ProductLauncher::find_or_prepare(
    const ProductShape& shape) {
  if (const auto found = prepared_.find(shape); found != prepared_.end()) return found->second;
  // Bound the cache, since a growing sequence gives a new shape at each run. Clearing it is safe: a
  // product that is already queued no longer needs its descriptors.
  if (prepared_.size() == kMostPreparedProducts) prepared_.clear();
  return prepared_.emplace(shape, prepare(shape)).first->second;
}

bool ProductLauncher::multiply(const braze_matmul& product, DeviceBuffer& workspace,
                               Stream stream) {
  const auto operands = to_column_major(product);
  if (!operands || !library_.is_available()) return false;
  std::optional<PreparedProduct>& prepared = find_or_prepare(operands->shape);
  if (!prepared) return false;

  const Scales scales = scales_for(product.dtype);
  const size_t workspace_bytes = prepared->choice.workspace_bytes;
  const lt::Status status = library_.api().multiply.attempt(
      library_.handle(), prepared->operation.get(), scales.one, operands->a, prepared->a.get(),
      operands->b, prepared->b.get(), scales.zero, operands->c, prepared->c.get(), operands->c,
      prepared->c.get(), &prepared->choice.algorithm, workspace.reserve(workspace_bytes, stream),
      workspace_bytes, stream);
  if (lt::is_refusal(status)) {
    prepared.reset();
    return false;
  }
  library_.api().multiply.check(status);
  return true;
}

}  // namespace braze::runtime::cuda
