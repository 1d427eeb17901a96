#include "cli/constant_text.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "braze/runtime.h"
#include "cli/input_file.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

using Json = nlohmann::json;

/// Appends the numbers of `json` to `numbers`. Throws unless it is lists of exactly `shape`.
void flatten(const Json& json, std::span<const int64_t> shape, std::vector<Json>& numbers) {
  if (shape.empty() ? !json.is_number() && !json.is_boolean()
                    : !json.is_array() || std::ssize(json) != shape[0])
    refuse("expected numbers, in lists of equal length");
  if (shape.empty())
    return numbers.push_back(json.is_boolean() ? Json(json.get<bool>() ? 1 : 0) : json);
  for (const Json& item : json) flatten(item, shape.subspan(1), numbers);
}

}  // namespace

Tensor constant_from_text(const std::string& text) {
  if (text.ends_with(".npy"))
    return InputFile(text).arrays_for(std::vector<std::string>{""}).begin()->second;
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (json.is_discarded())
    refuse("expected a number, true, false, a list such as [1,2] or an .npy file, got '{}'", text);
  std::vector<int64_t> shape;
  for (const Json* list = &json;
       list != nullptr && list->is_array() && shape.size() < BRAZE_MAX_RANK;
       list = list->empty() ? nullptr : &list->front())
    shape.push_back(std::ssize(*list));
  std::vector<Json> numbers;
  flatten(json, shape, numbers);
  const auto is_whole = [](const Json& x) {
    return x.is_number_integer() && (!x.is_number_unsigned() || x.get<uint64_t>() <= INT64_MAX);
  };
  Tensor tensor(std::ranges::all_of(numbers, is_whole) ? DType::I64 : DType::F64, shape);
  for (int64_t i = 0; const Json& number : numbers) {
    tensor.dtype() == DType::I64 ? tensor.set_integer(i, number.get<int64_t>())
                                 : tensor.set_real(i, number.get<double>());
    ++i;
  }
  return tensor;
}

}  // namespace braze
