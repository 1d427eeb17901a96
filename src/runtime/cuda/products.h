#pragma once

// Matrix products through cuBLASLt.

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cuda/cublaslt.h"
#include "runtime/cuda/product_shape.h"
#include "runtime/cuda/resources.h"
#include "runtime/descriptor.h"

namespace braze::runtime::cuda {

/// cuBLASLt, started on one card. Threads may share it.
class ProductLibrary {
 public:
  /// Whether cuBLASLt is installed and works with this driver. The first call loads it.
  bool is_available();

  [[nodiscard]] const lt::Api& api() const { return *api_; }
  [[nodiscard]] lt::Handle handle() const { return handle_; }

 private:
  void load();

  std::mutex mutex_;
  bool has_looked_ = false;
  std::optional<lt::Api> api_;
  lt::Handle handle_ = nullptr;
};

/// Queues products, and remembers the algorithm for each shape. For one thread at a time.
class ProductLauncher {
 public:
  explicit ProductLauncher(ProductLibrary& library) : library_(library) {}

  /// Returns false, having queued nothing, if the library is absent or cannot take this product.
  bool multiply(const braze_matmul& product, DeviceBuffer& workspace, Stream stream);

 private:
  struct PreparedProduct {
    lt::Owned<lt::Operation> operation;
    lt::Owned<lt::Layout> a, b, c;
    lt::HeuristicResult choice;
  };

  [[nodiscard]] std::optional<PreparedProduct> prepare(const ProductShape& shape) const;
  std::optional<PreparedProduct>& find_or_prepare(const ProductShape& shape);

  ProductLibrary& library_;
  std::map<ProductShape, std::optional<PreparedProduct>> prepared_;
};

}  // namespace braze::runtime::cuda
