#include "runtime/execution/staging.h"

#include <cstring>

#include "support/dtypes.h"

namespace braze::runtime {
namespace {

/// Copies elements of `size` bytes, in row-major order, to `to`. Returns where they end.
std::byte* pack(std::byte* to, const std::byte* from, int64_t size, std::span<const int64_t> shape,
                const int64_t* strides) {
  if (shape.empty() || (shape.size() == 1 && strides[0] == 1)) {
    const int64_t bytes = shape.empty() ? size : size * shape[0];
    return static_cast<std::byte*>(std::memcpy(to, from, bytes)) + bytes;
  }
  for (int64_t i = 0; i < shape[0]; ++i)
    to = pack(to, from + i * strides[0] * size, size, shape.subspan(1), strides + 1);
  return to;
}

}  // namespace

void stage(TensorBinding& binding, Workspace& workspace) {
  for (const size_t port : binding.staged_ports()) {
    std::byte* copy = workspace.reserve_copy(port, binding.measured_bytes(port));
    binding.buffers()[port] = copy;
    if (binding.is_output(port)) continue;
    const braze_tensor& input = binding.tensor(port);
    pack(copy, static_cast<const std::byte*>(input.data), dtype_info(input.dtype).bytes(),
         std::span(input.shape, input.rank), binding.strides(port));
  }
}

void commit(TensorBinding& binding) {
  for (const size_t port : binding.staged_ports()) {
    if (binding.is_output(port))
      std::memcpy(binding.tensor(port).data, binding.buffers()[port], binding.measured_bytes(port));
  }
}

}  // namespace braze::runtime
