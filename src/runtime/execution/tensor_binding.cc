#include "runtime/execution/tensor_binding.h"

#include <algorithm>
#include <cstring>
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

bool is_known(std::span<const int64_t> shape) {
  return std::ranges::none_of(shape, [](int64_t size) { return size < 0; });
}

std::string range_text(const braze_symbol& symbol) {
  if (symbol.max == std::numeric_limits<int64_t>::max()) return concat("at least ", symbol.min);
  return concat("from ", symbol.min, " to ", symbol.max);
}

}  // namespace

TensorBinding::TensorBinding(const Signature& signature)
    : signature_(signature),
      tensors_(signature.ports().size()),
      buffers_(signature.ports().size() + descriptor().block_count),
      block_slots_(descriptor().block_count),
      symbols_(descriptor().symbol_count + descriptor().computed_symbol_count),
      sizes_(signature.size_count()) {
  ranges_.reserve(signature.ports().size());
  staged_.reserve(signature.ports().size());
}

void TensorBinding::bind_shapes(std::span<const braze_tensor> inputs) {
  first_input_ = inputs.data();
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

void TensorBinding::bind_buffers(std::span<const braze_tensor> outputs,
                                 const braze_run_options& options) {
  options_ = &options;
  check_output_count(outputs.size());
  for (size_t port = signature_.inputs().size(); const braze_tensor& output : outputs)
    bind_output(port++, output);
  ranges_.clear();
  staged_.clear();
  for (size_t port = 0; port < tensors_.size(); ++port) bind_buffer(port);
  choose_settings(check_overlaps());
}

void TensorBinding::bind_output(size_t port, const braze_tensor& output) {
  const char* name = signature_.ports()[port].name;
  if (output.name != name && (output.name == nullptr || std::string_view(output.name) != name)) {
    refuse("expected the outputs ", quoted_names(signature_.outputs()), " in that order, got '",
           output.name != nullptr ? output.name : "", "' in place of '", name, "'");
  }
  tensors_[port] = &output;
  check_declared_type(port);
  if (descriptor().ports[port].is_allocated_by_run != 0) {
    // A size that the caller states is taken on trust, until the run has computed it.
    int64_t* sizes = &sizes_[signature_.first_size(port)];
    for (int axis = 0; axis < output.rank; ++axis) {
      if (sizes[axis] < 0) sizes[axis] = output.shape[axis];
    }
    const bool allocates = (options_->flags & BRAZE_RUN_ALLOCATES) != 0 && options_->allocate;
    if (!allocates && !is_known(measured_shape(port)))
      refuse(label(port), ": its shape depends on data, so the run needs BRAZE_RUN_ALLOCATES");
  }
  check_measured_shape(port);
}

void TensorBinding::allocate_output(size_t port, const int64_t* shape) {
  const auto before = measured_shape(port);
  const bool is_given = is_known(before);
  const bool is_as_given = std::ranges::equal(before, std::span(shape, before.size()));
  std::copy_n(shape, before.size(), &sizes_[signature_.first_size(port)]);
  const size_t bytes = measured_bytes(port);
  braze_tensor tensor = *tensors_[port];
  std::copy_n(shape, tensor.rank, tensor.shape);
  if (is_given) {
    if (is_as_given) return;
    fail(BRAZE_FAULT, label(port), ": it turns out to be ", type_text(tensor),
         ", but was given as ", type_text(*tensors_[port]));
  }
  tensor.data = nullptr;
  buffers_[port] =
      options_->allocate(options_->context, port - signature_.inputs().size(), &tensor);
  if (buffers_[port] == nullptr && bytes > 0)
    fail(BRAZE_OUT_OF_MEMORY, label(port), ": cannot allocate ", type_text(tensor));
  check_alignment(port);
}

const int64_t* TensorBinding::strides(size_t port) const {
  if ((options_->flags & BRAZE_RUN_STRIDED) == 0 || is_output(port) || !options_->input_strides)
    return nullptr;
  return options_->input_strides[tensors_[port] - first_input_];
}

void TensorBinding::choose_settings(bool shares) {
  const int64_t* symbols = descriptor().settings;
  if (symbols == nullptr) return;
  const bool repeats = (options_->flags & BRAZE_RUN_REPEATABLY) != 0;
  if (const int64_t symbol = symbols[BRAZE_SETTING_RUN_NUMBER]; symbol >= 0)
    symbols_[symbol] = repeats ? 0 : signature_.count_run();
  if (const int64_t symbol = symbols[BRAZE_SETTING_ENTROPY]; symbol >= 0)
    symbols_[symbol] = repeats ? 0 : signature_.entropy();
  if (const int64_t symbol = symbols[BRAZE_SETTING_SHARES]; symbol >= 0)
    symbols_[symbol] = shares ? 1 : 0;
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
    const bool may_be_unknown = descriptor().ports[port].is_allocated_by_run != 0;
    if (tensor.shape[axis] < (may_be_unknown ? -1 : 0))
      refuse_type(port, concat("axis ", axis, " is negative"));
    if (spec.shape[axis] >= 0 && tensor.shape[axis] != spec.shape[axis]) {
      refuse_type(port, concat("axis ", axis, " must be ", spec.shape[axis]));
    }
  }
}

void TensorBinding::read_symbols() {
  for (size_t i = 0; i < signature_.symbol_origins().size(); ++i) {
    const braze_symbol& symbol = descriptor().symbols[i];
    const auto [kind, input, number] = signature_.symbol_origins()[i];
    symbols_[i] = 0;
    if (kind == Signature::Origin::Kind::Setting) continue;
    if (kind == Signature::Origin::Kind::Axis) {
      symbols_[i] = tensors_[input]->shape[number];
    } else if (const auto* elements = static_cast<const std::byte*>(tensors_[input]->data)) {
      std::memcpy(&symbols_[i], elements + number * sizeof(int64_t), sizeof(int64_t));
    } else {
      refuse(label(input), ": its elements are sizes, so it needs its data");
    }
    if (symbols_[i] < symbol.min || symbols_[i] > symbol.max) {
      refuse_type(input, concat(symbol.name, " must be ", range_text(symbol)));
    }
  }
}

void TensorBinding::measure() {
  const int64_t verdict = descriptor().measure(symbols_.data(), sizes_.data());
  if (verdict == BRAZE_MEASURE_OVERFLOW) refuse("the model's sizes overflow", symbol_values());
  // Check the inputs' shapes before the requirements: inputs that disagree with each other are the
  // likelier mistake, and may be why a requirement fails.
  for (size_t port = 0; !is_output(port); ++port) check_measured_shape(port);
  if (verdict != BRAZE_MEASURE_OK) refuse(descriptor().requirements[verdict], symbol_values());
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
  check_alignment(port);
  const auto address = reinterpret_cast<uintptr_t>(tensor.data);
  if (strides(port) == nullptr) {
    ranges_.push_back({address, address + bytes, port});
  } else if (descriptor().ports[port].element_symbols == nullptr) {
    staged_.push_back(port);
  } else {
    refuse(label(port), ": its elements are sizes, so it must be dense");
  }
}

void TensorBinding::check_alignment(size_t port) const {
  const size_t alignment = dtype_info(tensors_[port]->dtype).bytes();
  if (reinterpret_cast<uintptr_t>(buffers_[port]) % alignment != 0)
    refuse(label(port), ": its data must be aligned to ", alignment, " bytes");
}

// Inputs may overlap each other, and an output may start where an input does. Returns whether an
// output updates an input in place.
bool TensorBinding::check_overlaps() {
  std::ranges::sort(ranges_, {}, &AddressRange::begin);
  bool shares = false;
  for (auto range = ranges_.begin(); range != ranges_.end(); ++range) {
    for (auto later = range + 1; later != ranges_.end() && later->begin < range->end; ++later) {
      const auto [first, second] = std::minmax(range->port, later->port);
      if (!is_output(second)) continue;
      if (is_output(first) || later->begin != range->begin)
        refuse(label(second), " overlaps ", label(first), " in memory");
      const braze_port& output = descriptor().ports[second];
      if (later->end == range->end &&
          std::count(output.aliases, output.aliases + output.alias_count, first) > 0) {
        shares = true;
      } else if (std::ranges::count(staged_, second) == 0) {
        staged_.push_back(second);
      }
    }
  }
  return shares;
}

std::span<const int64_t> TensorBinding::measured_shape(size_t port) const {
  return std::span(sizes_).subspan(signature_.first_size(port), signature_.ports()[port].rank);
}

size_t TensorBinding::measured_bytes(size_t port) const {
  if (!is_known(measured_shape(port))) return 0;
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

std::string TensorBinding::symbol_values(std::string_view message) const {
  const auto origins = signature_.symbol_origins();
  const auto is_named = [&](std::string_view name) {
    for (size_t at = message.find(name); at != message.npos; at = message.find(name, at + 1)) {
      const size_t end = at + name.size();
      if (end == message.size() || message[end] < '0' || message[end] > '9') return true;
    }
    return false;
  };
  std::vector<std::string> values;
  for (size_t i = 0; i < symbols_.size(); ++i) {
    const char* name = descriptor().symbols[i].name;
    if (i < origins.size() ? origins[i].kind != Signature::Origin::Kind::Setting : is_named(name))
      values.push_back(concat(name, " = ", symbols_[i]));
  }
  return values.empty() ? "" : concat(" (with ", comma_separated(values), ")");
}

std::string TensorBinding::origin_of_size(size_t port, int axis) const {
  const int64_t symbol = signature_.descriptor().ports[port].axes[axis].symbol;
  if (symbol < 0) return symbol_values();
  const Signature::Origin origin = signature_.symbol_origins()[symbol];
  if (origin.kind != Signature::Origin::Kind::Axis) return symbol_values();
  return concat(", like axis ", origin.number, " of ", label(origin.input));
}

void TensorBinding::refuse_type(size_t port, const std::string& detail) const {
  refuse(label(port), ": expected ", type_text(signature_.ports()[port]), ", got ",
         type_text(*tensors_[port]), detail.empty() ? "" : ": ", detail);
}

}  // namespace braze::runtime
