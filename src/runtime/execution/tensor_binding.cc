#include "runtime/execution/tensor_binding.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "runtime/failure.h"
#include "support/dtypes.h"

namespace braze::runtime {
namespace {

template <typename... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(BRAZE_BAD_ARGUMENT, parts...);
}

template <typename Items>
std::string comma_separated(const Items& items) {
  std::string text;
  for (const auto& item : items) text += concat(text.empty() ? "" : ", ", item);
  return text;
}

std::string quoted_names(std::span<const braze_tensor_spec> specs) {
  std::vector<std::string> names;
  for (const braze_tensor_spec& spec : specs) names.push_back(concat("'", spec.name, "'"));
  return names.empty() ? "none" : comma_separated(names);
}

std::string type_text(const braze_tensor_spec& spec) {
  return concat(dtype_info(spec.dtype).name, "[", comma_separated(std::span(spec.dims, spec.rank)),
                "]");
}

std::string type_text(const braze_tensor& tensor) {
  const char* dtype = dtype_info(tensor.dtype).name;
  if (tensor.rank < 0 || tensor.rank > BRAZE_MAX_RANK)
    return concat(dtype, " of rank ", tensor.rank);
  return concat(dtype, "[", comma_separated(std::span(tensor.shape, tensor.rank)), "]");
}

std::string range_text(const braze_symbol& symbol) {
  if (symbol.max == std::numeric_limits<int64_t>::max()) return concat("at least ", symbol.min);
  return concat("from ", symbol.min, " to ", symbol.max);
}

}  // namespace

TensorBinding::TensorBinding(const Signature& signature)
    : signature_(signature),
      tensors_(signature.ports().size()),
      buffers_(signature.ports().size()),
      symbols_(signature.symbol_origins().size()),
      sizes_(signature.size_count()) {
  ranges_.reserve(signature.ports().size());
}

void TensorBinding::bind_shapes(std::span<const braze_tensor> inputs) {
  match_names(inputs);
  for (size_t port = 0; port < inputs.size(); ++port) check_declared_type(port);
  read_symbols();
  measure();
}

void TensorBinding::describe_outputs(std::span<braze_tensor> outputs) const {
  check_output_count(outputs.size());
  size_t port = signature_.inputs().size();
  for (braze_tensor& output : outputs) {
    const braze_tensor_spec& spec = signature_.ports()[port];
    output.name = spec.name;
    output.dtype = spec.dtype;
    output.rank = spec.rank;
    std::ranges::copy(measured_shape(port), output.shape);
    // The caller is about to allocate this much, so refuse now a size that overflows.
    std::ignore = measured_bytes(port++);
  }
}

void TensorBinding::bind_buffers(std::span<const braze_tensor> outputs) {
  check_output_count(outputs.size());
  for (size_t port = signature_.inputs().size(); const braze_tensor& output : outputs) {
    const char* name = signature_.ports()[port].name;
    if (output.name != name && (output.name == nullptr || std::string_view(output.name) != name)) {
      refuse("expected the outputs ", quoted_names(signature_.outputs()), " in that order, got '",
             output.name != nullptr ? output.name : "", "' in place of '", name, "'");
    }
    tensors_[port] = &output;
    check_declared_type(port);
    check_measured_shape(port++);
  }
  ranges_.clear();
  for (size_t port = 0; port < tensors_.size(); ++port) bind_buffer(port);
  check_overlaps();
}

void TensorBinding::match_names(std::span<const braze_tensor> inputs) {
  const auto specs = signature_.inputs();
  std::ranges::fill(tensors_, nullptr);
  for (size_t position = 0; position < inputs.size(); ++position) {
    const char* name = inputs[position].name != nullptr ? inputs[position].name : "";
    const auto port = signature_.find_input(name, position);
    if (!port) refuse("unknown input '", name, "': the model takes ", quoted_names(specs));
    if (tensors_[*port] != nullptr) refuse(label(*port), " is given twice");
    tensors_[*port] = &inputs[position];
  }
  if (inputs.size() == specs.size()) return;

  std::vector<std::string> missing;
  for (size_t port = 0; port < specs.size(); ++port) {
    if (tensors_[port] != nullptr) continue;
    missing.push_back(concat("'", specs[port].name, "' (", type_text(specs[port]), ")"));
  }
  refuse(missing.size() == 1 ? "missing input " : "missing inputs ", comma_separated(missing));
}

void TensorBinding::check_declared_type(size_t port) const {
  const braze_tensor_spec& spec = signature_.ports()[port];
  const braze_tensor& tensor = *tensors_[port];
  if (tensor.dtype != spec.dtype) refuse_type(port);
  if (tensor.rank != spec.rank) refuse_type(port, concat("the rank must be ", spec.rank));
  for (int axis = 0; axis < spec.rank; ++axis) {
    if (tensor.shape[axis] < 0) refuse_type(port, concat("axis ", axis, " is negative"));
    if (spec.shape[axis] >= 0 && tensor.shape[axis] != spec.shape[axis]) {
      refuse_type(port, concat("axis ", axis, " must be ", spec.shape[axis]));
    }
  }
}

void TensorBinding::read_symbols() {
  for (size_t i = 0; i < symbols_.size(); ++i) {
    const braze_symbol& symbol = signature_.descriptor().symbols[i];
    const auto [input, axis] = signature_.symbol_origins()[i];
    symbols_[i] = tensors_[input]->shape[axis];
    if (symbols_[i] < symbol.min || symbols_[i] > symbol.max) {
      refuse_type(input, concat(symbol.name, " must be ", range_text(symbol)));
    }
  }
}

void TensorBinding::measure() {
  const braze_descriptor& descriptor = signature_.descriptor();
  const int64_t verdict = descriptor.measure(symbols_.data(), sizes_.data());
  if (verdict == BRAZE_MEASURE_OVERFLOW) refuse("the model's sizes overflow", symbol_values());
  // Check the inputs' shapes before the requirements: inputs that disagree with each other are the
  // likelier mistake, and may be why a requirement fails.
  for (size_t port = 0; !is_output(port); ++port) check_measured_shape(port);
  if (verdict != BRAZE_MEASURE_OK) refuse(descriptor.requirements[verdict], symbol_values());
}

void TensorBinding::check_measured_shape(size_t port) const {
  const auto expected = measured_shape(port);
  for (int axis = 0; axis < std::ssize(expected); ++axis) {
    if (tensors_[port]->shape[axis] == expected[axis]) continue;
    refuse_type(port,
                concat("axis ", axis, " must be ", expected[axis], origin_of_size(port, axis)));
  }
}

void TensorBinding::check_output_count(size_t count) const {
  const auto specs = signature_.outputs();
  if (count == specs.size()) return;
  refuse("expected a tensor for each of the outputs ", quoted_names(specs), ", got ", count);
}

void TensorBinding::bind_buffer(size_t port) {
  const braze_tensor& tensor = *tensors_[port];
  buffers_[port] = tensor.data;
  const size_t bytes = measured_bytes(port);
  if (bytes == 0) return;
  if (tensor.data == nullptr) refuse(label(port), ": expected ", bytes, " bytes of data, got null");
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  if (const size_t alignment = dtype_info(tensor.dtype).bytes(); (address & (alignment - 1)) != 0) {
    refuse(label(port), ": its data must be aligned to ", alignment, " bytes");
  }
  ranges_.push_back({address, address + bytes, port});
}

// Inputs may overlap each other, but an output may overlap nothing. With the ranges sorted by
// start, it is enough to compare each with the earlier range that ends last: up to the first clash,
// every output ends before the next range starts.
void TensorBinding::check_overlaps() {
  std::ranges::sort(ranges_, {}, &AddressRange::begin);
  AddressRange furthest = {};
  for (const AddressRange& range : ranges_) {
    if (range.begin < furthest.end && (is_output(range.port) || is_output(furthest.port))) {
      const auto [first, second] = std::minmax(range.port, furthest.port);
      refuse(label(second), " overlaps ", label(first), " in memory");
    }
    if (range.end > furthest.end) furthest = range;
  }
}

std::span<const int64_t> TensorBinding::measured_shape(size_t port) const {
  return std::span(sizes_).subspan(signature_.first_size(port), signature_.ports()[port].rank);
}

size_t TensorBinding::measured_bytes(size_t port) const {
  auto bytes = static_cast<int64_t>(dtype_info(signature_.ports()[port].dtype).bytes());
  for (const int64_t size : measured_shape(port)) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) {
      refuse(label(port), ": its size overflows", symbol_values());
    }
  }
  return bytes;
}

std::string TensorBinding::label(size_t port) const {
  return concat(is_output(port) ? "output '" : "input '", signature_.ports()[port].name, "'");
}

std::string TensorBinding::symbol_values() const {
  std::vector<std::string> values(symbols_.size());
  for (size_t i = 0; i < symbols_.size(); ++i) {
    values[i] = concat(signature_.descriptor().symbols[i].name, " = ", symbols_[i]);
  }
  return values.empty() ? "" : concat(" (with ", comma_separated(values), ")");
}

std::string TensorBinding::origin_of_size(size_t port, int axis) const {
  const int64_t symbol = signature_.descriptor().ports[port].axes[axis].symbol;
  if (symbol < 0) return symbol_values();
  const Signature::InputAxis origin = signature_.symbol_origins()[symbol];
  return concat(", like axis ", origin.axis, " of ", label(origin.input));
}

void TensorBinding::refuse_type(size_t port, const std::string& detail) const {
  refuse(label(port), ": expected ", type_text(signature_.ports()[port]), ", got ",
         type_text(*tensors_[port]), detail.empty() ? "" : ": ", detail);
}

}  // namespace braze::runtime
