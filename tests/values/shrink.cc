#include "values/shrink.h"

#include <algorithm>

#include "frontend/passes/passes.h"
#include "ir/dtype.h"
#include "ir/graph/symbols.h"
#include "ir/interpreter/interpreter.h"

namespace braze::test {
namespace {

std::string kind_of(const Verdict& verdict) { return verdict.substr(0, verdict.find(':')); }

/// For each node, whether its last bits may differ from the interpreter's. That holds from a math
/// function up to the next rounding to a whole number.
std::vector<bool> find_inexact(const Graph& graph) {
  constexpr std::array kMath = {Op::Sqrt,    Op::Exp, Op::Log, Op::Tanh, Op::Erf,
                                Op::Sigmoid, Op::Sin, Op::Cos, Op::Pow,  Op::Div};
  std::vector<bool> inexact;
  for (const Node& node : graph.nodes) {
    const bool rounds = node.op == Op::Round || node.op == Op::Floor || node.op == Op::Ceil;
    inexact.push_back(is_float(node.dtype) && !rounds &&
                      (std::ranges::count(kMath, node.op) > 0 ||
                       std::ranges::any_of(node.operands, [&](NodeId id) { return inexact[id]; })));
  }
  return inexact;
}

/// As many of the elements of `tensor` as `shape` takes, and zeros after them.
Tensor resized(const Tensor& tensor, const std::vector<int64_t>& shape) {
  Tensor result(tensor.dtype(), shape);
  std::copy_n(tensor.bytes().begin(), std::min(tensor.bytes().size(), result.bytes().size()),
              result.bytes().begin());
  return result;
}

/// Makes `slack` at least 0 again by lowering one of its symbols other than `kept`, if any will do.
void restore(const Index& slack, const std::string& kept, Sizes& sizes) {
  for (auto other = sizes.rbegin(); other != sizes.rend(); ++other) {
    auto& [name, size] = *other;
    if (name == kept || !mentions(slack, Dim::named(name))) continue;
    const int64_t before = size;
    while (size > 0 && size_at(slack, sizes) < 0) --size;
    if (size_at(slack, sizes) >= 0) return;
    size = before;
  }
}

class Shrinker {
 public:
  Shrinker(const Trial& trial, const Judge& judge)
      : best_(trial), judge_(judge), kind_(kind_of(judge(trial))) {}

  Trial shrink() && {
    keep_one_run();
    simplify_settings();
    drop_outputs();
    while (move_an_output_up()) continue;
    // Lower sizes before cutting off nodes, whose saved values suit only the sizes that made them.
    while (lower_a_size()) continue;
    while (cut_off_a_node()) continue;
    while (move_an_output_up()) continue;
    attempt([](Trial& trial) { trial.graph.requirements.clear(); });
    drop_unused_inputs();
    simplify_settings();
    return std::move(best_);
  }

 private:
  /// Keeps the change, and returns true, if the trial still fails as it did.
  bool attempt(const std::function<void(Trial&)>& change) {
    Trial trial = best_;
    change(trial);
    trial.graph = remove_dead_code(trial.graph);
    if (kind_of(judge_(trial)) != kind_) return false;
    best_ = std::move(trial);
    return true;
  }

  void keep_one_run() {
    const auto bytes = [](const NamedTensors& inputs) {
      size_t total = 0;
      for (const auto& [name, tensor] : inputs) total += tensor.bytes().size();
      return total;
    };
    std::vector<NamedTensors> runs = best_.runs;
    std::ranges::sort(runs, {}, bytes);
    for (const NamedTensors& inputs : runs) {
      if (attempt([&](Trial& trial) { trial.runs = {inputs}; })) return;
    }
  }

  void simplify_settings() {
    if (best_.knobs) attempt([](Trial& trial) { trial.knobs.reset(); });
    if (best_.target != targets()[0]) attempt([](Trial& trial) { trial.target = targets()[0]; });
    for (int threads = 1; threads < std::min(best_.threads, 3); ++threads)
      attempt([&](Trial& trial) { trial.threads = threads; });
  }

  void drop_outputs() {
    for (size_t i = best_.graph.outputs.size(); i-- > 0 && best_.graph.outputs.size() > 1;)
      attempt([&](Trial& trial) { trial.graph.outputs.erase(trial.graph.outputs.begin() + i); });
  }

  bool move_an_output_up() {
    const std::vector<bool> inexact = find_inexact(best_.graph);
    for (size_t i = 0; i < best_.graph.outputs.size(); ++i) {
      for (NodeId id = 0; id < best_.graph.outputs[i].node; ++id) {
        if (inexact[id] || best_.graph[id].operands.empty() || !has_elements(best_.graph[id]))
          continue;
        if (attempt([&](Trial& trial) { trial.graph.outputs[i].node = id; })) return true;
      }
    }
    return false;
  }

  bool lower_a_size() {
    if (best_.runs.size() > 1) return false;
    bool lowered = false;
    for (const auto& [name, size] : sizes_of(best_.graph, best_.runs[0])) {
      int64_t last = -1;
      for (const int64_t smaller : {int64_t{1}, size / 2, size - size / 8 - 1}) {
        if (smaller <= last || smaller >= size) continue;
        last = smaller;
        if (!attempt(std::bind_front(set_size, name, smaller))) continue;
        lowered = true;
        break;
      }
    }
    return lowered;
  }

  /// Sets the symbol `name` to `size`, and lowers other symbols as the graph's requirements demand.
  static void set_size(const std::string& name, int64_t size, Trial& trial) {
    Sizes sizes = sizes_of(trial.graph, trial.runs[0]);
    sizes[name] = size;
    const SymbolNames given = names_of(symbols_of(trial.graph));
    for (const auto& [slack, message] : trial.graph.requirements) {
      if (mentions_only(slack, given)) restore(slack, name, sizes);
    }
    for (const auto& [input, id, _] : trial.graph.inputs) {
      Tensor& tensor = trial.runs[0].at(input);
      tensor = resized(tensor, shape_at(trial.graph[id].shape, sizes));
    }
  }

  /// Replaces one node by an input that holds its values. Returns whether the failure survived any.
  bool cut_off_a_node() {
    const std::vector<bool> inexact = find_inexact(best_.graph);
    for (NodeId id = best_.graph.size() - 1; id >= 0; --id) {
      if (inexact[id] || best_.graph[id].operands.empty() || !has_elements(best_.graph[id]))
        continue;
      try {
        if (attempt(std::bind_front(cut_off, id))) return true;
      } catch (const Error&) {
        continue;  // The failure is the interpreter's own refusal.
      }
    }
    return false;
  }

  static void cut_off(NodeId id, Trial& trial) {
    const std::string name = "cut" + std::to_string(trial.graph.inputs.size());
    for (NamedTensors& inputs : trial.runs)
      inputs[name] = interpret(trial.graph, inputs, {{id}}, Floats::Declared)[0];
    Node& node = trial.graph.nodes[id];
    node = {.op = Op::Input, .dtype = node.dtype, .shape = node.shape};
    trial.graph.inputs.push_back({name, id});
  }

  /// An unused input stays if it gives a symbol its size, since the graph is refused without it.
  void drop_unused_inputs() {
    for (size_t i = best_.graph.inputs.size(); i-- > 0;) {
      const Port input = best_.graph.inputs[i];
      const auto reads = [&](const Node& node) {
        return std::ranges::count(node.operands, input.node) > 0;
      };
      if (std::ranges::any_of(best_.graph.nodes, reads) ||
          std::ranges::count(best_.graph.outputs, input.node, &Port::node) > 0) {
        continue;
      }
      attempt([&](Trial& trial) {
        trial.graph.inputs.erase(trial.graph.inputs.begin() + i);
        for (NamedTensors& inputs : trial.runs) inputs.erase(input.name);
      });
    }
  }

  Trial best_;
  const Judge& judge_;
  std::string kind_;
};

}  // namespace

Trial shrink(const Trial& trial, const Judge& judge) { return Shrinker(trial, judge).shrink(); }

}  // namespace braze::test
