#include "lowering/tied_weights.h"

#include <algorithm>
#include <numeric>

namespace braze {
namespace {

/// Whether every load of the constant `buffer` is gathered, and feeds no product.
bool is_only_looked_up(const Kernel& kernel, BufferId buffer) {
  if (kernel.buffers[buffer].storage != Storage::Constant) return false;
  return std::ranges::all_of(kernel.stages, [&](const Stage& stage) {
    return std::ranges::all_of(loads_of(stage.value), [&](const Expr& read) {
      return read->number != buffer || (!read->operands.empty() && !stage.is_contraction());
    });
  });
}

/// The axes of `packing` that have several steps, from its longest stride to its shortest.
std::vector<size_t> digits_of(const Packing& packing) {
  std::vector<size_t> axes(packing.extents.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase_if(axes, [&](size_t axis) { return packing.extents[axis] == 1; });
  std::ranges::sort(axes, std::greater(), [&](size_t axis) { return packing.strides[axis]; });
  return axes;
}

/// Whether `packing` holds all of a tensor's `elements`, each where `packed_offset` says.
bool is_invertible(const Packing& packing, int64_t elements) {
  for (const size_t axis : digits_of(packing)) {
    const int64_t stride = packing.strides[axis];
    if (stride < 1 || stride * packing.extents[axis] < elements) return false;
    elements = stride;
  }
  return packing.start == 0 && elements == 1;
}

Index packed_offset(const Packing& packing, Index offset) {
  Index packed = 0;
  for (const size_t axis : digits_of(packing)) {
    const int64_t step = std::reduce(packing.extents.begin() + static_cast<ptrdiff_t>(axis) + 1,
                                     packing.extents.end(), int64_t{1}, std::multiplies());
    packed = packed + offset / packing.strides[axis] * step;
    offset = offset % packing.strides[axis];
  }
  return packed;
}

bool have_equal_elements(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.size() == b.size() &&
         (a.bytes().data() == b.bytes().data() || std::ranges::equal(a.bytes(), b.bytes()));
}

std::optional<Packing> find_packing_of(const Tensor& constant, const Program& program,
                                       const std::vector<Routine>& routines) {
  for (const Launch& launch : program.launches) {
    if (routines[launch.kernel].variants.empty()) continue;
    for (const Packing& packing : routines[launch.kernel].variants.back().packings) {
      if (have_equal_elements(program.tensors[launch.arguments[packing.buffer]].constant,
                              constant) &&
          is_invertible(packing, constant.size()))
        return packing;
    }
  }
  return std::nullopt;
}

}  // namespace

bool looks_up_a_constant(const Kernel& kernel) {
  for (BufferId buffer = 0; buffer < std::ssize(kernel.buffers); ++buffer) {
    if (is_only_looked_up(kernel, buffer)) return true;
  }
  return false;
}

std::vector<Packing> find_tied_packings(const Program& program, int kernel,
                                        const std::vector<Routine>& routines) {
  // Another launch of the kernel would have other constants.
  if (std::ranges::count(program.launches, kernel, &Launch::kernel) != 1) return {};
  const Launch& launch = *std::ranges::find(program.launches, kernel, &Launch::kernel);
  std::vector<Packing> packings;
  for (BufferId buffer = 0; buffer < std::ssize(launch.arguments); ++buffer) {
    if (!is_only_looked_up(program.kernels[kernel], buffer)) continue;
    const Tensor& constant = program.tensors[launch.arguments[buffer]].constant;
    if (const auto packing = find_packing_of(constant, program, routines))
      packings.emplace_back(*packing).buffer = buffer;
  }
  return packings;
}

Kernel reading_packed(Kernel kernel, const std::vector<Packing>& packings) {
  Rewriter rewrite([&](const Expr& e) {
    const auto packing = std::ranges::find(packings, e->number, &Packing::buffer);
    if (e->kind != ExprKind::Load || packing == packings.end()) return e;
    ExprNode node = *e;
    node.indices = {packed_offset(*packing, e->indices[0])};
    return Expr(std::move(node));
  });
  for (Stage& stage : kernel.stages) stage.value = rewrite(stage.value);
  return kernel;
}

}  // namespace braze
