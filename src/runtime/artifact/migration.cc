#include "runtime/artifact/migration.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace braze::runtime {
namespace {

/// The offset of the first field that format 3 added. The records of formats 1 and 2 end before
/// that field, and have no `size` at their start.
template <typename Record>
constexpr size_t kFirstNewField = 0;
template <>
constexpr size_t kFirstNewField<braze_descriptor> = offsetof(braze_descriptor, needs);
template <>
constexpr size_t kFirstNewField<braze_port> = offsetof(braze_port, element_symbols);
template <>
constexpr size_t kFirstNewField<braze_cuda_kernel> = offsetof(braze_cuda_kernel, shared_bytes);

template <typename Record>
std::vector<Record> migrate(const void* stored, int64_t count, uint64_t format_version) {
  constexpr size_t kSizeField = sizeof(Record::size);
  const auto* next = static_cast<const std::byte*>(stored);
  std::vector<Record> records(count);
  for (Record& record : records) {
    size_t size = kFirstNewField<Record>;
    if (format_version >= 3) {
      std::memcpy(&size, next, kSizeField);
      next += kSizeField;
    }
    record.size = sizeof record;
    std::memcpy(reinterpret_cast<std::byte*>(&record) + kSizeField, next,
                std::min(size, sizeof record) - kSizeField);
    next += size - kSizeField;
  }
  return records;
}

}  // namespace

MigratedDescriptor::MigratedDescriptor(const void* stored, uint64_t format_version)
    : descriptor_(migrate<braze_descriptor>(stored, 1, format_version).front()),
      ports_(migrate<braze_port>(
          descriptor_.ports, descriptor_.input_count + descriptor_.output_count, format_version)) {
  descriptor_.ports = ports_.data();
  if (descriptor_.cuda == nullptr) return;
  cuda_ = *descriptor_.cuda;
  kernels_ = migrate<braze_cuda_kernel>(cuda_.kernels, cuda_.kernel_count, format_version);
  cuda_.kernels = kernels_.data();
  descriptor_.cuda = &cuda_;
}

}  // namespace braze::runtime
