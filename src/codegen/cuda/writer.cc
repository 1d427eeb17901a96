#include "codegen/cuda/writer.h"

#include <algorithm>

namespace braze {

std::string cuda_type(DType dtype) {
  if (dtype == DType::I32) return "int";
  if (dtype == DType::F32) return "float";
  if (dtype == DType::F64) return "double";
  // prelude.cuh declares the rest.
  const DTypeInfo& type = info(dtype);
  return is_integer(dtype) ? fmt::format("{}{}", type.numpy_kind, type.bits) : type.name;
}

std::string cuda_stored_type(DType dtype) {
  return cuda_type(dtype == DType::Bool ? DType::U8 : dtype);
}

std::string cuda_name(const Index& variable) {
  std::string name = name_of(variable).substr(1);
  std::ranges::replace(name, '.', '_');
  return name;
}

std::string bare(const std::string& text) {
  int depth = 0;
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    depth += text[i] == '(' ? 1 : text[i] == ')' ? -1 : 0;
    if (depth == 0) return text;
  }
  return depth == 0 ? text : text.substr(1, text.size() - 2);
}

CudaWriter::CudaWriter(const Function& function) : function_(function) {
  const std::vector<Expr> roots = stored_values(function.body);
  for (const Expr& root : roots) ++uses_[root];
  for (const Expr& part : subexpressions(roots)) {
    for (const Expr& operand : part->operands) ++uses_[operand];
  }
}

void CudaWriter::braces(const std::string& head, const std::function<void()>& write) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  const size_t outer = known_order_.size();
  ++depth_;
  write();
  --depth_;
  for (; known_order_.size() > outer; known_order_.pop_back()) known_.erase(known_order_.back());
  line("}}");
}

std::string CudaWriter::name(std::string_view type, const std::string& value) {
  std::string name = fmt::format("v{}", names_++);
  line("const {} {} = {};", type, name, bare(value));
  return name;
}

std::string CudaWriter::remember(const Digest& key, const std::function<std::string()>& write) {
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  std::string text = write();
  known_order_.push_back(key);
  return known_[key] = std::move(text);
}

std::string CudaWriter::argument(const CudaArgument& wanted) {
  const auto position =
      static_cast<size_t>(std::ranges::find(arguments_, wanted) - arguments_.begin());
  if (position == arguments_.size()) arguments_.push_back(wanted);
  return name_of_argument(position);
}

std::string CudaWriter::name_of_argument(size_t position) const {
  using enum CudaArgument::Kind;
  const CudaArgument::Kind kind = arguments_[position].kind;
  if (kind == Fault || kind == FirstSite) return kind == Fault ? "fault" : "first_site";
  return fmt::format("{}{}", kind == Size ? "n" : "by", position);
}

}  // namespace braze
