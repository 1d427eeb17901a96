#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace braze {

/// Element types. Artifacts store these numbers, so they never change.
enum class DType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

/// Bytes in one element. A bool takes one.
int size_of(DType dtype);
/// NumPy's spelling, such as "float32".
std::string_view name_of(DType dtype);

/// A dense, row-major array in host memory. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates a tensor of zeros, aligned to 64 bytes.
  Tensor(DType dtype, std::vector<int64_t> shape);

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] std::span<std::byte> bytes() const {
    return {data_.get(), static_cast<size_t>(size_ * size_of(dtype_))};
  }
  /// Whether a copy of this tensor exists.
  [[nodiscard]] bool is_shared() const { return data_.use_count() > 1; }
  /// The elements, as the C++ type that stores `dtype()`.
  template <typename T>
  [[nodiscard]] std::span<T> elements() const {
    return {reinterpret_cast<T*>(data_.get()), bytes().size() / sizeof(T)};
  }

  /// Reads or writes the element at a row-major position, converting as a cast does.
  [[nodiscard]] double real(int64_t position) const;
  [[nodiscard]] int64_t integer(int64_t position) const;
  void set_real(int64_t position, double value);
  void set_integer(int64_t position, int64_t value);

 private:
  DType dtype_ = DType::F32;
  std::vector<int64_t> shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

using NamedTensors = std::map<std::string, Tensor>;

}  // namespace braze
