// A function's statements as CUDA C++. Every thread runs the same text, on its own task and on its
// own iterations of the bound loops.

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "codegen/cuda/matrix_statements.h"
#include "codegen/cuda/writer.h"

namespace braze {
namespace {

/// A kernel may declare 48 KB of shared memory, of which folds take a little. It asks for any more
/// when it is launched.
constexpr int64_t kMostDeclaredBytes = 44 << 10;

/// Makes `text` safe for a comment in the generated code. A model's names for its sizes can hold
/// any characters.
std::string harmless(std::string text) {
  constexpr size_t kLongest = 80;
  constexpr std::string_view kPunctuation = "_ +-*/%(),.";
  std::ranges::replace_if(
      text,
      [&](unsigned char c) {
        return c >= 0x80 || (std::isalnum(c) == 0 &&
                             kPunctuation.find(static_cast<char>(c)) == std::string_view::npos);
      },
      '_');
  return text.size() > kLongest ? text.substr(0, kLongest) + "..." : text;
}

/// `block` with `lane` removed from each guard that is the same for all `lanes`, so that one test
/// serves the whole vector. With 4 lanes, `4*n - 4*i - lane - 1 >= 0` becomes `n - i - 1 >= 0`.
Block with_whole_vector_guards(Block block, const Index& lane, int lanes) {
  const auto widen = [&](Guard& guard) {
    for (Index& slack : guard) {
      if (mentions(slack, lane) && !mentions(slack / lanes, lane)) slack = slack / lanes;
    }
  };
  for (Stmt& stmt : block) {
    if (auto* store = std::get_if<Store>(&stmt)) widen(store->guard);
  }
  Rewriter rewriter([&](const Expr& e) {
    ExprNode node = *e;
    widen(node.guard);
    return Expr(std::move(node));
  });
  return rewrite_values(std::move(block), rewriter);
}

bool varies(const Guard& guard, const Index& lane) {
  return std::ranges::any_of(guard, [&](const Index& slack) { return mentions(slack, lane); });
}

class KernelEmitter {
 public:
  explicit KernelEmitter(const Function& function)
      : function_(function), team_(function.team.value()), w_(function) {}

  CudaKernel emit() && {
    find_task();
    emit_block(function_.body);
    return {signature() + w_.text() + "}\n", w_.arguments(), dynamic_bytes_};
  }

 private:
  [[nodiscard]] std::string signature() const {
    std::vector<std::pair<std::string, std::string>> parameters;
    for (const Buffer& buffer : function_.buffers) {
      if (buffer.storage == Storage::Local) continue;
      const bool is_aliased =
          may_be_aliased(function_.buffers, static_cast<BufferId>(parameters.size()));
      parameters.emplace_back(
          fmt::format(
              "{}{}* {}{}",
              buffer.storage == Storage::Output || buffer.storage == Storage::Updated ? ""
                                                                                      : "const ",
              cuda_stored_type(buffer.dtype), is_aliased ? "" : "__restrict__ ", buffer.name),
          "");
    }
    for (size_t i = 0; i < w_.arguments().size(); ++i) {
      using enum CudaArgument::Kind;
      const auto& [kind, size] = w_.arguments()[i];
      const std::string type = kind == Fault       ? "Fault*"
                               : kind == FirstSite ? "int"
                               : kind == Size      ? w_.index_type()
                                                   : "Divisor";
      parameters.emplace_back(fmt::format("{} {}", type, w_.name_of_argument(i)),
                              size == 0 ? "" : "  // " + harmless(to_string(size)));
    }
    std::string text =
        fmt::format("// A block is {}.\nextern \"C\" __global__ void __launch_bounds__({}) {}(\n",
                    to_string(team_), launch_bounds(), function_.name);
    for (const auto& parameter : parameters) {
      text += fmt::format("    {}{}{}\n", parameter.first,
                          &parameter == &parameters.back() ? ") {" : ",", parameter.second);
    }
    return text;
  }

  void find_task() {
    const auto digit = [&](bool is_fast, int fast_count) {
      if (team_.size == 1 || team_.per_block == 1) return std::string("threadIdx.x");
      return fmt::format("threadIdx.x {} {}", is_fast ? '%' : '/', fast_count);
    };
    const int fast_count = team_.is_interleaved ? team_.per_block : team_.size;
    if (team_.size > 1) w_.line("const int member = {};", digit(!team_.is_interleaved, fast_count));
    const Axes& axes = function_.tasks;
    Index rest = variable("$task", product(extents_of(axes)));
    if (team_.per_block == 1) {
      w_.line("const {} task = blockIdx.x;", w_.index_type());
    } else {
      w_.line("const {0} task = {0}(blockIdx.x) * {1} + {2};", w_.index_type(), team_.per_block,
              digit(team_.is_interleaved, fast_count));
      w_.line("if (task >= {}) return;", w_.index(extent_of(rest)));
    }
    for (size_t i = axes.size(); i-- > 0; rest = rest / extent_of(axes[i])) {
      declare(axes[i], w_.index(i == 0 ? rest : rest % extent_of(axes[i])));
    }
  }

  void declare(const Index& variable, const std::string& value) {
    w_.line("const {} {} = {};", w_.index_type(), cuda_name(variable), bare(value));
  }

  void emit_block(const Block& block) {
    for (const Stmt& stmt : block) std::visit([&](const auto& known) { emit(known); }, stmt);
  }

  static void emit(const Prefetch& /*hint*/) {}

  void emit(const Barrier& /*barrier*/) { w_.line("__syncthreads();"); }

  void emit(const Commit& /*commit*/) { w_.line("commit_copies();"); }

  void emit(const Await& await) { w_.line("await_copies<{}>();", await.pending); }

  void emit(const MultiplyFragments& product) { write_statement(w_, function_, product); }

  void emit(const LoadFragment& lines) { write_statement(w_, function_, lines); }

  void emit(const Conditional& branch) {
    if (branch.condition.empty()) return w_.braces("", [&] { emit_block(branch.body); });
    w_.braces("if " + w_.condition(branch.condition), [&] { emit_block(branch.body); });
    if (!branch.otherwise.empty()) w_.braces("else", [&] { emit_block(branch.otherwise); });
  }

  void emit(const Allocate& allocate) {
    const Buffer& buffer = function_.buffers[allocate.buffer];
    if (allocate.is_shared) shared_.insert(allocate.buffer);
    if (allocate.is_shared && shared_bytes(function_) > kMostDeclaredBytes) {
      w_.line("{0}* const {1} = reinterpret_cast<{0}*>(dynamic_shared() + {2});",
              cuda_type(buffer.dtype), buffer.name, dynamic_bytes_);
      dynamic_bytes_ += shared_bytes(allocate, function_);
      return;
    }
    w_.line("{}{} {}[{}];", allocate.is_shared ? "__shared__ __align__(128) " : "",
            cuda_type(buffer.dtype), buffer.name, allocate.size);
  }

  void emit(const Combine& combine) {
    const Buffer& buffer = function_.buffers[combine.buffer];
    const auto [count, stride] = combine.among;
    const std::string function =
        count == team_.size
            ? fmt::format("fold_in_team<{}, {}>", count, team_.is_interleaved ? team_.per_block : 1)
            : fmt::format("fold_in_warp<{}, {}>", stride, stride * count);
    const auto fold = [&](std::string_view element) {
      w_.line("{0}[{1}] = {2}({0}[{1}], {3});", buffer.name, element, function,
              lambda(combine.combiner, buffer.dtype));
    };
    if (combine.size == 1) return fold("0");
    w_.line("#pragma unroll");
    w_.braces(fmt::format("for (int i = 0; i < {}; ++i)", combine.size), [&] { fold("i"); });
  }

  void emit(const Prefix& prefix) {
    const std::vector<Buffer>& buffers = function_.buffers;
    const DType dtype = buffers[prefix.result].dtype;
    w_.line("{}[0] = prefix_in_team<{}>({}[0], {}[0], {}, {});", buffers[prefix.result].name,
            team_.size, buffers[prefix.part].name, buffers[prefix.carry].name,
            bare(w_.value(identity_of(prefix.combiner, dtype))), lambda(prefix.combiner, dtype));
  }

  static std::string lambda(Op op, DType dtype) {
    return fmt::format("[]({0} a, {0} b) {{ return {1}; }}", cuda_type(dtype),
                       bare(CudaWriter::operate(op, dtype, {"a", "b"})));
  }

  void emit_update(const Store& store) {
    const Expr& e = store.value;
    w_.with_gathered(e, [&] {
      const std::string start = w_.index(store.offset);
      const std::string place = fmt::format("{} + {} + {}", function_.buffers[store.buffer].name,
                                            start, w_.index(e->indices[0]));
      const std::string value = bare(w_.value(e[0]));
      if (e->op == kReplace) return w_.line("*({}) = {};", place, value);
      if (e->op == Op::Add) return w_.line("add_atomically({}, {});", place, value);
      w_.line("update_atomically({}, {}, {});", place, value, lambda(e->op, e->dtype));
    });
  }

  void emit(const Store& store) {
    if (store.value->kind == ExprKind::Update) return emit_update(store);
    const DType dtype = store.value->dtype;
    const auto vector = vector_stores_.find(&store);
    const bool in_registers = vector != vector_stores_.end() || is_private(store.buffer);
    const std::string place = vector != vector_stores_.end()
                                  ? vector->second
                                  : fmt::format("{}[{}]", function_.buffers[store.buffer].name,
                                                bare(w_.index(store.offset)));
    std::string value;
    if (store.combiner == Op::Add && is_unrounded_product(store.value)) {
      value = CudaWriter::operate(Op::Fma, dtype,
                                  {w_.value(store.value[0]), w_.value(store.value[1]), place});
    } else if (store.combiner) {
      value = CudaWriter::operate(*store.combiner, dtype, {place, w_.value(store.value)});
    } else {
      value = w_.value(store.value);
    }
    w_.line("{}{} = {};", in_registers ? "" : condition_of(store), place, bare(value));
  }

  /// The arguments of `__launch_bounds__`. The assembler spills registers if that fits one more
  /// block on a multiprocessor, unless it is asked for a minimum of one block. That matters where
  /// each thread holds a long run of a row, or 64-bit addresses beside its fragments.
  [[nodiscard]] std::string launch_bounds() const {
    constexpr int kLargeBlock = 512;
    constexpr int64_t kLongRun = 32;
    const int threads = team_.size * team_.per_block;
    bool is_crowded = false;
    for_each_stmt(function_.body, [&](const Stmt& stmt) {
      const auto* local = std::get_if<Allocate>(&stmt);
      is_crowded |= threads >= kLargeBlock && local && is_private(local->buffer) &&
                    prove_at_most(kLongRun, local->size);
      is_crowded |= std::holds_alternative<MultiplyFragments>(stmt) && w_.index_type() == "i64";
    });
    return fmt::format("{}{}", threads, is_crowded ? ", 1" : "");
  }

  /// The prefix of a store to memory. Where several members of a team compute the same value, only
  /// the first stores it.
  std::string condition_of(const Store& store) {
    const int alike = (team_.size - 1) & ~bound_bits_;
    std::vector<std::string> tests;
    if (alike != 0)
      tests.push_back(alike == team_.size - 1 ? "member == 0"
                                              : fmt::format("(member & {}) == 0", alike));
    if (!store.guard.empty()) tests.push_back(bare(w_.condition(store.guard)));
    return tests.empty() ? "" : fmt::format("if ({}) ", fmt::join(tests, " && "));
  }

  [[nodiscard]] bool is_private(int64_t buffer) const {
    return function_.buffers[buffer].storage == Storage::Local &&
           !shared_.contains(static_cast<BufferId>(buffer));
  }

  void emit(const Loop& loop) {
    if (loop.binding.is_bound()) return emit_bound(loop);
    if (loop.stepping.lanes == 1) return emit_serial(loop, loop.stepping.copies[0]);
    const Index missing = loop.stepping.lanes - extent_of(loop.variable);
    if (prove_at_most(missing, 0)) return emit_vector(loop);
    if (!may_overrun(loop) && !prove_at_most(1, missing)) {
      w_.braces("if " + w_.condition({-missing}), [&] { emit_vector(loop); });
      return w_.braces("else", [&] { emit_serial(loop, loop.stepping.lanes); });
    }
    emit_serial(loop, loop.stepping.lanes);
  }

  void emit_bound(const Loop& loop) {
    const auto [count, stride] = loop.binding;
    const Index& extent = extent_of(loop.variable);
    const std::string first =
        fmt::format("member{}{}", stride > 1 ? fmt::format(" / {}", stride) : "",
                    count * stride < team_.size ? fmt::format(" % {}", count) : "");
    const std::string end = bare(w_.index(extent));
    bound_bits_ ^= loop.binding.bits();
    if (prove_at_most(extent, count)) {
      w_.braces(extent == count ? "" : fmt::format("if ({} < {})", first, end), [&] {
        declare(loop.variable, first);
        emit_block(loop.body);
      });
    } else {
      emit_for(loop, first, end, count);
    }
    bound_bits_ ^= loop.binding.bits();
  }

  /// A loop of at most `copies` iterations is fully unrolled, so that its locals can be registers.
  void emit_serial(const Loop& loop, int copies) {
    const Index& extent = extent_of(loop.variable);
    const int64_t most = interval_of(extent).max;
    if (most > copies) return emit_for(loop, "0", bare(w_.index(extent)), 1);
    const std::string end = extent == most || may_overrun(loop) ? "" : bare(w_.index(extent));
    emit_unrolled(loop.variable, most, [&] {
      if (!end.empty()) w_.line("if ({} >= {}) break;", cuda_name(loop.variable), end);
      emit_block(loop.body);
    });
  }

  void emit_for(const Loop& loop, const std::string& first, const std::string& end, int step) {
    if (loop.stepping.copies[0] > 1) w_.line("#pragma unroll {}", loop.stepping.copies[0]);
    w_.braces(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", w_.index_type(),
                          cuda_name(loop.variable), first, end, step),
              [&] { emit_block(loop.body); });
  }

  void emit_unrolled(const Index& variable, int64_t count, const std::function<void()>& emit_body) {
    w_.line("#pragma unroll");
    w_.braces(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", w_.index_type(),
                          cuda_name(variable), count),
              emit_body);
  }

  /// Whether `loop` may run past its extent, up to its fixed bound, because the extra iterations
  /// only fill registers that nothing reads.
  [[nodiscard]] bool may_overrun(const Loop& loop) const {
    bool is_harmless = true;
    for_each_stmt(loop.body, [&](const Stmt& stmt) {
      const auto* store = std::get_if<Store>(&stmt);
      if (!store) return;
      is_harmless = is_harmless && is_private(store->buffer) &&
                    mentions(store->offset, loop.variable) && !may_fault(store->value) &&
                    std::ranges::all_of(loads_of(store->value), [&](const Expr& e) {
                      return function_.buffers[e->number].storage == Storage::Local;
                    });
    });
    return is_harmless;
  }

  /// Emits a vectorised loop as vector loads, an unrolled loop over the lanes, and vector stores.
  void emit_vector(const Loop& loop) {
    const int lanes = loop.stepping.lanes;
    const Index lane = variable(name_of(loop.variable), lanes);
    const Block body =
        with_whole_vector_guards(substitute(loop.body, {{name_of(lane), lane}}), lane, lanes);
    if (emit_asynchronous_copy(body, lane)) return;
    const auto element = [&](const std::string& vector) {
      return fmt::format("{}.lane[{}]", vector, cuda_name(lane));
    };

    std::vector<std::pair<Expr, std::string>> loaded;
    for (const Expr& e : subexpressions(stored_values(body))) {
      if (e->kind != ExprKind::Load || varies_but_for_offset(e, lane, body)) continue;
      const std::string access = vector_access(e->number, e->indices[0], lane);
      if (access.empty()) continue;
      w_.with_gathered(e, [&] {
        const std::string guard = w_.condition(e->guard);
        const std::string value =
            fmt::format("load{}({}{})", access, address(e->number, e->indices[0], lane),
                        guard.empty() ? "" : ", " + bare(guard));
        const std::string text = element(w_.name("auto", value));
        loaded.emplace_back(e, e->dtype == DType::Bool ? "bool(" + text + ")" : text);
      });
    }

    std::vector<std::string> stores;
    for (const Stmt& stmt : body) {
      const auto* store = std::get_if<Store>(&stmt);
      const std::string access = store && !varies(store->guard, lane)
                                     ? vector_access(store->buffer, store->offset, lane)
                                     : "";
      if (access.empty()) continue;
      const std::string vector = fmt::format("result{}", results_++);
      w_.line("{} {};", vector_type(store->value->dtype, lanes), vector);
      vector_stores_.emplace(store, element(vector));
      stores.push_back(fmt::format("{}store{}({}, {});", condition_of(*store), access,
                                   address(store->buffer, store->offset, lane), vector));
    }

    emit_unrolled(lane, lanes, [&] {
      for (const auto& [e, text] : loaded) w_.define(e, text);
      emit_block(body);
    });
    vector_stores_.clear();
    for (const std::string& store : stores) w_.line("{}", store);
  }

  /// Does nothing, and returns false, unless `body` only copies 16 aligned bytes to shared memory.
  bool emit_asynchronous_copy(const Block& body, const Index& lane) {
    const auto* store = body.size() == 1 ? std::get_if<Store>(body.data()) : nullptr;
    if (store == nullptr || !store->is_asynchronous) return false;
    const Expr& e = store->value;
    const std::string whole = fmt::format("<{}, {}>", extent_of(lane), kVectorAlignment);
    if (e->kind != ExprKind::Load || !e->operands.empty() || varies(e->guard, lane) ||
        extent_of(lane) * size_of(e->dtype) != kVectorAlignment ||
        vector_access(e->number, e->indices[0], lane) != whole ||
        vector_access(store->buffer, store->offset, lane) != whole)
      return false;
    const std::string to = address(store->buffer, store->offset, lane);
    const std::string from = address(e->number, e->indices[0], lane);
    const std::string exists = e->guard.empty() ? "true" : bare(w_.condition(e->guard));
    w_.line("{}start_copy({}, {}, {});", condition_of(*store), to, from, exists);
    return true;
  }

  /// Whether the guard or the gathered subscripts of `load` may differ between lanes.
  static bool varies_but_for_offset(const Expr& load, const Index& lane, const Block& body) {
    bool differs = varies(load->guard, lane);
    for (const Expr& e : subexpressions(load->operands)) {
      differs = differs || mentions(e, lane) || std::ranges::any_of(body, [&](const Stmt& stmt) {
                  const auto* store = std::get_if<Store>(&stmt);
                  return store && e->kind == ExprKind::Load && store->buffer == e->number;
                });
    }
    return differs;
  }

  /// The template arguments of the prelude's `load` or `store` for this access. They are empty
  /// unless the lanes are adjacent and aligned.
  [[nodiscard]] std::string vector_access(int64_t id, const Index& offset,
                                          const Index& lane) const {
    const Buffer& buffer = function_.buffers[id];
    const bool is_aligned = buffer.storage == Storage::Local
                                ? !is_private(id) && buffer.dtype != DType::Bool
                                : function_.precondition.is_aligned;
    if (!is_aligned || coefficient_of(offset, lane) != Index(1)) return "";
    const int size = size_of(buffer.dtype);
    const auto lanes = static_cast<int>(Polynomial::offset(extent_of(lane)));
    int aligned = std::min(lanes, kVectorAlignment / size);
    while (aligned > 1 && (offset - lane) % aligned != 0) aligned /= 2;
    return aligned == 1 ? "" : fmt::format("<{}, {}>", lanes, aligned * size);
  }

  std::string address(int64_t buffer, const Index& offset, const Index& lane) {
    return fmt::format("{} + {}", function_.buffers[buffer].name, w_.index(offset - lane));
  }

  static std::string vector_type(DType dtype, int lanes) {
    return fmt::format("Vector<{}, {}>", cuda_stored_type(dtype), lanes);
  }

  const Function& function_;
  Team team_;
  CudaWriter w_;
  std::set<BufferId> shared_;
  int64_t dynamic_bytes_ = 0;
  /// The bits of a member's number that the bound loops around the current statement use.
  int bound_bits_ = 0;
  /// For each store of the current vectorised loop, the lane of a vector variable that it writes.
  std::map<const Store*, std::string> vector_stores_;
  int results_ = 0;
};

}  // namespace

CudaKernel emit_cuda_kernel(const Function& function) { return KernelEmitter(function).emit(); }

}  // namespace braze
