#include "ir/loops/loops.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "ir/diagnostics.h"
#include "ir/kernel/expr_text.h"

namespace braze {
namespace {

std::string text_of(const Fragment& fragment, const std::vector<Buffer>& buffers) {
  return buffers[fragment.buffer].name + to_string(fragment.offsets);
}

void print(const Block& block, const std::vector<Buffer>& buffers, const std::string& indent,
           std::string& text) {
  for (const Stmt& stmt : block) {
    if (const auto* loop = std::get_if<Loop>(&stmt)) {
      if (loop->condition) {
        const std::string condition = print_expr(*loop->condition, buffers, indent, text);
        text += fmt::format("{}only if any {}:\n", indent, condition);
      }
      text += fmt::format("{}for {} < {}{}{}:\n", indent, loop->variable, extent_of(loop->variable),
                          loop->stepping.is_plain() ? "" : " in " + to_string(loop->stepping),
                          loop->binding.is_bound() ? " on " + to_string(loop->binding) : "");
      print(loop->body, buffers, indent + "  ", text);
    } else if (const auto* store = std::get_if<Store>(&stmt)) {
      const std::string value = print_expr(store->value, buffers, indent, text);
      text += fmt::format("{}{}{}[{}] {}= {}{}\n", indent, store->is_asynchronous ? "async " : "",
                          buffers[store->buffer].name, store->offset,
                          store->combiner ? info(*store->combiner).name : "", value,
                          print_guard(store->guard));
    } else if (const auto* branch = std::get_if<Conditional>(&stmt)) {
      text += fmt::format("{}only{}:\n", indent, print_guard(branch->condition));
      print(branch->body, buffers, indent + "  ", text);
      if (!branch->otherwise.empty()) text += indent + "otherwise:\n";
      print(branch->otherwise, buffers, indent + "  ", text);
    } else if (const auto* allocate = std::get_if<Allocate>(&stmt)) {
      const auto& [id, size, offset, is_shared] = *allocate;
      text += fmt::format("{}{}: {}{}[{}]{}\n", indent, buffers[id].name,
                          is_shared ? "shared " : "", name_of(buffers[id].dtype), size,
                          offset ? fmt::format(" at scratch + {}", *offset) : "");
    } else if (const auto* prefetch = std::get_if<Prefetch>(&stmt)) {
      text += fmt::format("{}prefetch {}[{}]\n", indent, buffers[prefetch->buffer].name,
                          prefetch->offset);
    } else if (const auto* combine = std::get_if<Combine>(&stmt)) {
      text += fmt::format("{}combine {} by {} among {}\n", indent, buffers[combine->buffer].name,
                          info(combine->combiner).name, to_string(combine->among));
    } else if (const auto* prefix = std::get_if<Prefix>(&stmt)) {
      text += fmt::format("{}{} = prefix of {} by {}, carried in {}\n", indent,
                          buffers[prefix->result].name, buffers[prefix->part].name,
                          info(prefix->combiner).name, buffers[prefix->carry].name);
    } else if (const auto* product = std::get_if<MultiplyFragments>(&stmt)) {
      text += fmt::format("{}{} add= {}({}, {})\n", indent, text_of(product->sum, buffers),
                          product->instruction->name, text_of(product->left, buffers),
                          text_of(product->right, buffers));
    } else if (const auto* lines = std::get_if<LoadFragment>(&stmt)) {
      text += fmt::format("{}{} = {}lines at {}[{}]\n", indent, text_of(lines->into, buffers),
                          lines->is_transposed ? "transposed " : "", buffers[lines->buffer].name,
                          lines->offset);
    } else if (const auto* await = std::get_if<Await>(&stmt)) {
      text += fmt::format("{}await all but {}\n", indent, await->pending);
    } else {
      text += indent + (std::holds_alternative<Commit>(stmt) ? "commit\n" : "barrier\n");
    }
  }
}

void map_in_place(Block& block, const IndexChange& change, Rewriter& rewriter) {
  const auto change_all = [&](std::vector<Index>& list) {
    std::ranges::transform(list, list.begin(), change);
  };
  for (Stmt& stmt : block) {
    if (auto* loop = std::get_if<Loop>(&stmt)) {
      loop->variable = change(loop->variable);
      if (loop->condition) loop->condition = rewriter(*loop->condition);
      map_in_place(loop->body, change, rewriter);
    } else if (auto* store = std::get_if<Store>(&stmt)) {
      store->offset = change(store->offset);
      store->value = rewriter(store->value);
      change_all(store->guard);
      store->guard = simplify_guard(store->guard);
    } else if (auto* local = std::get_if<Allocate>(&stmt)) {
      local->size = change(local->size);
      if (local->scratch_offset) local->scratch_offset = change(*local->scratch_offset);
    } else if (auto* prefetch = std::get_if<Prefetch>(&stmt)) {
      prefetch->offset = change(prefetch->offset);
    } else if (auto* combine = std::get_if<Combine>(&stmt)) {
      combine->size = change(combine->size);
    } else if (auto* branch = std::get_if<Conditional>(&stmt)) {
      change_all(branch->condition);
      branch->condition = simplify_guard(branch->condition);
      map_in_place(branch->body, change, rewriter);
      map_in_place(branch->otherwise, change, rewriter);
    } else if (auto* product = std::get_if<MultiplyFragments>(&stmt)) {
      for (Fragment* fragment : {&product->left, &product->right, &product->sum})
        change_all(fragment->offsets);
    } else if (auto* lines = std::get_if<LoadFragment>(&stmt)) {
      change_all(lines->into.offsets);
      lines->offset = change(lines->offset);
    }
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function) {}

  void check(const Block& block, const Axes& variables, std::set<BufferId> locals) const {
    for (const Stmt& stmt : block) {
      if (const auto* loop = std::get_if<Loop>(&stmt)) {
        check(extent_of(loop->variable), variables);
        check(loop->body, joined(variables, {loop->variable}), locals);
      } else if (const auto* store = std::get_if<Store>(&stmt)) {
        check(*store, variables, locals);
      } else if (const auto* branch = std::get_if<Conditional>(&stmt)) {
        for (const Index& slack : branch->condition) check(slack, variables);
        check(branch->body, variables, locals);
        check(branch->otherwise, variables, locals);
      } else if (const auto* allocate = std::get_if<Allocate>(&stmt)) {
        check(allocate->size, {});
        require(!function_.team || allocate->size.constant(), "a GPU's local has no fixed size");
        locals.insert(allocate->buffer);
      }
    }
  }

 private:
  void require(bool holds, std::string_view what) const {
    if (!holds) internal_error("{} in\n{}", what, to_string(function_));
  }

  void check(const Index& e, const Axes& variables, size_t operands = 0) const {
    for_each_atom(e, [&](const AtomRef& atom) {
      if (atom->kind != AtomKind::Variable) return;
      const auto is_it = [&](const Index& axis) { return as_atom(axis)->digest == atom->digest; };
      if (std::ranges::any_of(variables, is_it) || atom->name == lane_name_) return;
      const Index leaf = Polynomial::from(atom);
      bool bound = false;
      for (size_t k = 0; k < operands; ++k)
        bound = bound || leaf == gathered(static_cast<int>(k), extent_of(leaf));
      require(bound, atom->name + " is out of scope");
    });
  }

  void check(const Store& store, const Axes& variables, const std::set<BufferId>& locals) const {
    const auto check_use = [&](int64_t id, DType dtype, Storage forbidden) {
      const Buffer& buffer = function_.buffers[id];
      const bool loads_word = forbidden == Storage::Output && buffer.storage != Storage::Local &&
                              is_unsigned(dtype) && size_of(dtype) > size_of(buffer.dtype);
      require((buffer.dtype == dtype || loads_word) && buffer.storage != forbidden &&
                  (buffer.storage != Storage::Local || locals.contains(static_cast<BufferId>(id))),
              buffer.name + " is misused");
    };
    check_use(store.buffer, store.value->dtype, Storage::Input);
    require(store.value->lanes <= lanes_of(store.offset), "a vector is stored at one address");
    for (const Index& e : joined({store.offset}, store.guard)) check(e, variables);
    for (const Expr& part : subexpressions(store.value)) {
      if (part->kind == ExprKind::Load) check_use(part->number, part->dtype, Storage::Output);
      for (const Index& e : joined(part->indices, part->guard))
        check(e, variables, part->operands.size());
    }
  }

  const Function& function_;
  const std::string lane_name_ = name_of(lane(2));
};

}  // namespace

int64_t shared_bytes(const Allocate& local, const Function& function) {
  constexpr int kLineBytes = 128;
  if (!local.is_shared) return 0;
  const Index bytes = local.size * size_of(function.buffers[local.buffer].dtype);
  return ceil_div(bytes, kLineBytes).constant().value() * kLineBytes;
}

int64_t shared_bytes(const Function& function) {
  int64_t total = 0;
  for_each_stmt(function.body, [&](const Stmt& stmt) {
    if (const auto* local = std::get_if<Allocate>(&stmt)) total += shared_bytes(*local, function);
  });
  return total;
}

void for_each_stmt(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    if (const auto* loop = std::get_if<Loop>(&stmt)) for_each_stmt(loop->body, visit);
    if (const auto* branch = std::get_if<Conditional>(&stmt)) {
      for_each_stmt(branch->body, visit);
      for_each_stmt(branch->otherwise, visit);
    }
  }
}

std::vector<Expr> stored_values(const Block& block) {
  std::vector<Expr> values;
  for_each_stmt(block, [&](const Stmt& stmt) {
    if (const auto* store = std::get_if<Store>(&stmt)) values.push_back(store->value);
  });
  return values;
}

Block rewrite_values(Block block, Rewriter& rewriter) {
  map_in_place(block, std::identity(), rewriter);
  return block;
}

Block map_indices(Block block, const IndexChange& change) {
  Rewriter rewriter([&](const Expr& e) { return map_node_indices(e, change); });
  map_in_place(block, change, rewriter);
  return block;
}

Block substitute(Block block, const Substitution& values) {
  return map_indices(std::move(block), [&](const Index& e) { return substitute(e, values); });
}

std::string to_string(const Stepping& stepping) {
  return fmt::format("{} x {}", fmt::join(stepping.copies, "|"), stepping.lanes);
}

std::string to_string(const ThreadBinding& binding) {
  return fmt::format("{} threads {} apart", binding.count, binding.stride);
}

std::string to_string(const Team& team) {
  return fmt::format("{} {}team{} of {}", team.per_block, team.is_interleaved ? "interleaved " : "",
                     team.per_block == 1 ? "" : "s", team.size);
}

std::string to_string(const Function& function) {
  std::string text =
      fmt::format("function {}{}\n", function.name, print_parameters(function.buffers));
  if (function.team) {
    text += fmt::format("  in {}, with {} indices{}{}\n", to_string(*function.team),
                        name_of(function.index_type),
                        function.precondition.is_aligned ? ", aligned" : "",
                        print_guard(function.precondition.sizes));
  } else if (!function.precondition.always_holds()) {
    text += fmt::format(" {}\n", print_guard(function.precondition.sizes));
  }
  std::string indent = "  ";
  for (const Index& task : function.tasks) {
    text += fmt::format("{}parallel {} < {}:\n", indent, task, extent_of(task));
    indent += "  ";
  }
  print(function.body, function.buffers, indent, text);
  return text;
}

void verify(const Function& function) {
  Verifier(function).check(function.body, function.tasks, {});
}

}  // namespace braze
