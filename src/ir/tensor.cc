#include "braze/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "ir/diagnostics.h"
#include "ir/element.h"

namespace braze {
namespace {

constexpr size_t kAlignment = 64;

/// Returns aligned zeros, or null on failure. It uses calloc, which leaves fresh pages untouched,
/// as an aligned allocation and a fill would not.
std::shared_ptr<std::byte> allocate_zeros(size_t bytes) {
  size_t space = bytes + kAlignment;
  void* start = std::calloc(space, 1);
  if (start == nullptr) return nullptr;
  // Each small page would cost a fault, which takes longer than filling it.
  constexpr size_t kHugePage = size_t{2} << 20;
  void* pages = start;
  if (size_t size = space; bytes >= 2 * kHugePage && std::align(kHugePage, 0, pages, size))
    madvise(pages, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  const std::shared_ptr<void> owner(start, [](void* block) { std::free(block); });
  return {owner, static_cast<std::byte*>(std::align(kAlignment, bytes, start, space))};
}

template <typename To>
To read(const Tensor& tensor, int64_t position) {
  return with_element_type(tensor.dtype(), [&]<typename T>(T) {
    return cast_element<To>(tensor.elements<T>()[position]);
  });
}

template <typename From>
void write(const Tensor& tensor, int64_t position, From value) {
  with_element_type(tensor.dtype(), [&]<typename T>(T) {
    tensor.elements<T>()[position] = cast_element<T>(value);
  });
}

}  // namespace

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype), shape_(std::move(shape)), size_(1) {
  const auto type = [&] { return fmt::format("{}[{}]", name_of(dtype_), fmt::join(shape_, ", ")); };
  // Sizes of 0 count as 1 here, so that the strides of an empty tensor fit as well.
  int64_t reach = size_of(dtype_);
  for (const int64_t size : shape_) {
    if (size < 0) refuse("a tensor cannot have a negative size: {}", type());
    if (__builtin_mul_overflow(reach, std::max<int64_t>(size, 1), &reach)) {
      refuse("the size of a {} tensor overflows 64 bits", type());
    }
    size_ *= size;
  }
  const auto bytes = static_cast<size_t>(size_ * size_of(dtype_));
  data_ = allocate_zeros(bytes);
  if (!data_) refuse("out of memory: a {} tensor needs {} bytes", type(), bytes);
}

double Tensor::real(int64_t position) const { return read<double>(*this, position); }
int64_t Tensor::integer(int64_t position) const { return read<int64_t>(*this, position); }
void Tensor::set_real(int64_t position, double value) { write(*this, position, value); }
void Tensor::set_integer(int64_t position, int64_t value) { write(*this, position, value); }

}  // namespace braze
