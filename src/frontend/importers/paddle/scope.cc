#include "frontend/importers/paddle/scope.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "frontend/importers/paddle/operators.h"
#include "ir/diagnostics.h"

namespace braze::paddle {
namespace {

constexpr std::string_view kCombine = "builtin.combine";
constexpr std::string_view kYield = "cf.yield";
/// These declare a program's endpoints.
constexpr std::string_view kDeclarations[] = {"builtin.parameter", "builtin.shadow_output",
                                              "pd_op.data", "pd_op.feed", "pd_op.fetch"};

void count_unsupported(std::span<const Operation> operations, std::map<std::string, int>& counts) {
  for (const Operation& operation : operations) {
    if (!Scope::is_supported(operation.name)) ++counts[operation.name];
    for (const auto& block : operation.blocks) count_unsupported(block, counts);
  }
}

}  // namespace

bool Scope::is_supported(std::string_view name) {
  return name == kCombine || name == kYield || std::ranges::count(kDeclarations, name) != 0 ||
         find_operator(name) != nullptr;
}

void Scope::check_supported(std::span<const Operation> operations) {
  std::map<std::string, int> counts;
  count_unsupported(operations, counts);
  if (counts.empty()) return;
  std::vector<std::string> entries;
  entries.reserve(counts.size());
  for (const auto& [name, count] : counts)
    entries.push_back(count == 1 ? name : fmt::format("{} ({} times)", name, count));
  refuse("unsupported operator{}: {}", entries.size() > 1 ? "s" : "", fmt::join(entries, ", "));
}

std::vector<std::pair<ValueId, ValueId>> Scope::overwrites(const Operation& operation) {
  std::vector<std::pair<ValueId, ValueId>> pairs;
  const auto add = [&](size_t result, size_t operand) {
    if (result < operation.results.size() && operand < operation.operands.size())
      pairs.emplace_back(operation.results[result].id, operation.operands[operand]);
  };
  if (operation.name == "pd_op.batch_norm" || operation.name == "pd_op.batch_norm_") {
    add(1, 1);
    add(2, 2);
  } else if (operation.name == "pd_op.assign_out_") {
    add(0, 1);
  } else if (operation.name.ends_with('_') && operation.name != "pd_op.share_data_") {
    add(0, 0);
  }
  return pairs;
}

void Scope::define(ValueId id, const Value& value) {
  owners_.erase(id);
  tensors_.insert_or_assign(id, value);
  given_.insert_or_assign(id, value);
}

void Scope::define(ValueId id, std::vector<Value> list) {
  members_.erase(id);
  lists_.insert_or_assign(id, std::move(list));
}

void Scope::build(const Operation& operation) {
  if (std::ranges::count(kDeclarations, operation.name) != 0) return;
  const std::string outer = builder_.facts().origin();
  const std::string place = describe(operation);
  builder_.set_origin(place);
  try {
    apply(operation);
  } catch (const Error& error) {
    refuse("{}: {}", place, error.what());
  }
  builder_.set_origin(outer);
}

void Scope::apply(const Operation& operation) {
  if (operation.name == kCombine) {
    if (operation.results.size() != 1) refuse("it must have one result");
    members_[operation.results[0].id] = operation.operands;
    return;
  }
  const Operator* found = find_operator(operation.name);
  if (found == nullptr) refuse("the operator is not supported");
  Call call(operation, *this);
  const Builder::OneOperator scope(builder_);
  const auto values =
      std::visit([&](auto formula) { return std::vector<Value>{formula(call)}; }, found->formula);
  call.check_all_read();
  store_results(operation, values);

  for (const auto& [id, operand] : overwrites(operation)) {
    const ValueId target = owner(operand);
    tensors_.insert_or_assign(target, tensor(id));
    owners_[id] = target;
  }
}

void Scope::store_results(const Operation& operation, std::span<const Value> values) {
  const size_t given = values.size();
  for (const Result& result : operation.results) {
    const bool is_many = result.type.kind == Type::Kind::List;
    const size_t count = is_many ? result.type.elements.size() : 1;
    // Results beyond those that the formula gives are scratch space for Paddle's backward pass.
    if (count > values.size()) break;
    if (is_many) {
      lists_[result.id] = {values.begin(), values.begin() + std::ssize(result.type.elements)};
    } else {
      tensors_.insert_or_assign(result.id, values[0]);
    }
    values = values.subspan(count);
  }
  if (!values.empty()) refuse("it gives {} tensors, which is not what the program declares", given);
}

std::vector<Value> Scope::build_block(std::span<const Operation> block,
                                      std::span<const ValueId> parameters,
                                      std::span<const Value> arguments) {
  if (block.empty()) return {};
  if (block.back().name != kYield) refuse("a block must end in {}", kYield);
  if (parameters.size() != arguments.size())
    refuse("its block takes {} values, not {}", parameters.size(), arguments.size());
  std::set<ValueId> local(parameters.begin(), parameters.end());
  for (size_t i = 0; i < parameters.size(); ++i)
    tensors_.insert_or_assign(parameters[i], arguments[i]);
  for (const Operation& operation : block.first(block.size() - 1)) {
    for (const Result& result : operation.results) local.insert(result.id);
    std::vector<std::pair<ValueId, NodeId>> outer;
    for (const auto& [result, id] : overwrites(operation)) {
      if (!local.contains(owner(id))) outer.emplace_back(id, builder_.id(tensor(id)));
    }
    build(operation);
    for (const auto& [id, before] : outer) {
      if (builder_.id(tensor(id)) != before)
        refuse("{}: a branch or a loop cannot overwrite %{}, from outside it", describe(operation),
               id);
    }
  }
  std::vector<Value> yielded;
  for (const ValueId id : block.back().operands) yielded.push_back(tensor(id));
  return yielded;
}

ValueId Scope::owner(ValueId id) const {
  const auto found = owners_.find(id);
  return found == owners_.end() ? id : found->second;
}

bool Scope::is_list(ValueId id) const { return lists_.contains(id) || members_.contains(id); }

Value Scope::tensor(ValueId id) const {
  if (const auto found = tensors_.find(owner(id)); found != tensors_.end()) return found->second;
  if (is_list(id)) refuse("%{} must be a tensor, but is a list", id);
  refuse("%{} has no value: it was not saved, or is a result that braze does not compute", id);
}

std::vector<Value> Scope::list(ValueId id) const {
  if (const auto found = lists_.find(id); found != lists_.end()) return found->second;
  if (!is_list(id)) refuse("%{} must be a list of tensors", id);
  std::vector<Value> values;
  for (const ValueId member : members(id)) values.push_back(tensor(member));
  return values;
}

std::vector<ValueId> Scope::members(ValueId id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? std::vector<ValueId>() : found->second;
}

std::vector<Scope::Update> Scope::updates() const {
  std::vector<Update> updates;
  for (const auto& [id, before] : given_) {
    const Value after = tensor(id);
    if (builder_.id(after) != builder_.id(before)) updates.push_back({id, after});
  }
  return updates;
}

void Scope::assume_ordinary_sizes() {
  builder_.facts().forbid_stretching_symbols();
  assumes_ordinary_sizes_ = true;
}

Value Scope::seed() {
  if (!seed_) seed_ = builder_.input("seed", DType::U64, {});
  return *seed_;
}

}  // namespace braze::paddle
