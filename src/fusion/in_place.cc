#include "fusion/in_place.h"

#include <algorithm>

namespace braze {
namespace {

/// Whether each load of `input` is of the element that `store` writes at the same point.
bool reads_in_step(const Draft& draft, TensorId input, const Stage& store) {
  return std::ranges::all_of(draft, [&](const Stage& reader) {
    return std::ranges::all_of(loads_of(reader.value), [&](const Expr& read) {
      return read->number != input ||
             (read->indices == store.subscripts && same_axes(reader.all_axes(), store.axes) &&
              !reader.is_contraction() && !reader.has_own_order());
    });
  });
}

}  // namespace

std::map<TensorId, TensorId> overwrite_inputs(Draft& draft, const std::vector<Slot>& tensors,
                                              const Target& target) {
  // On a GPU, several threads may compute a value that only one of them stores.
  const auto is_map = [&](const Stage& s) { return same_axes(s.all_axes(), common_axes(draft)); };
  if (target.is_gpu() && !std::ranges::all_of(draft, is_map)) return {};

  std::map<TensorId, TensorId> overwritten;
  for (size_t place = 0; place < draft.size(); ++place) {
    Stage store = draft[place];
    if (is_local(store.buffer) || store.has_own_order() || overwritten.contains(store.buffer))
      continue;
    const TensorId input = tensors[place_of(tensors, store.buffer).first].updates;
    if (input < 0 || !reads_in_step(draft, input, store)) continue;
    size_t end = draft.size();
    while (end > place + 1 && !reads(draft[end - 1], input)) --end;
    overwritten.emplace(store.buffer, input);
    if (end == place + 1) continue;
    draft[place] = elementwise(unused_local(draft), {}, store.axes, store.value);
    store.value = result_of(draft[place]);
    draft.insert(draft.begin() + static_cast<ptrdiff_t>(end), std::move(store));
  }
  return overwritten;
}

}  // namespace braze
