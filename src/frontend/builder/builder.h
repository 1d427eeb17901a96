#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "braze/model.h"
#include "frontend/builder/computed_sizes.h"
#include "frontend/builder/derivative.h"
#include "frontend/builder/size_facts.h"
#include "ir/graph/graph.h"

namespace braze {

/// The graph behind a Model, and what importers and composites need beyond the public primitives.
///
/// Small constants and shape arithmetic fold as they are added, so that an importer can ask what a
/// computed shape is. Errors thrown while building do not name the model's node: importers add it.
class Builder : public std::enable_shared_from_this<Builder> {
 public:
  static Builder& of(const Model& model) { return *model.builder_; }
  static Builder& of(const Value& value) { return *value.builder_; }
  /// Wraps a finished `graph` as a model.
  static Model model_of(Graph graph);

  Value add(Node node);
  Value input(const std::string& name, DType dtype, const Shape& shape);
  /// An input that gives `symbols` their values. It is an int64 vector, always in host memory.
  Value input_of_sizes(const std::string& name, std::vector<Index> symbols);
  void output(const std::string& name, const Value& value);
  /// Declares that `output` is the new value of `input`: see `Port::updates`.
  void update(const std::string& input, const std::string& output);
  [[nodiscard]] bool has_output(const std::string& name) const {
    return output_names_.contains(name);
  }

  Value constant(const Tensor& tensor);
  /// A constant of rank 0 that holds `value`, converted to `dtype`.
  Value real_scalar(DType dtype, double value);
  Value integer_scalar(DType dtype, int64_t value);
  /// An int64 tensor of fixed `shape` that holds `elements`.
  Value sizes(std::vector<Index> elements, const Shape& shape);
  /// The int64 vector 0, 1, ... `length - 1`.
  Value iota(const Index& length);

  /// Throws if `value` belongs to another model, or to a region that has ended.
  [[nodiscard]] NodeId id(const Value& value) const;
  Value value(NodeId id) { return {shared_from_this(), id}; }
  [[nodiscard]] const Node& node(const Value& value) const { return graph_[id(value)]; }
  /// The elements of a small integer or bool tensor, if sizes alone decide them.
  [[nodiscard]] std::optional<std::vector<Index>> contents(const Value& value) const;

  /// A symbol that no other has the name of, for a node to define. `hint` is part of the name.
  Index new_symbol(std::string_view hint, Interval range = {0});
  /// The symbol that holds `which`.
  Index setting(Setting which);
  /// Adds the result with this `number` of the If or While `source`.
  Value result(const Value& source, int number, DType dtype, Shape shape);
  /// Makes the While `loop` stack its body's node `id` too, and returns the stack.
  Value stack_of(const Value& loop, NodeId id);
  ComputedSizes& computed_sizes() { return computed_sizes_; }

  /// The step of each loop that is being built, from the outermost in.
  [[nodiscard]] const std::vector<Index>& steps() const { return steps_; }
  /// A number that differs at each call.
  int64_t next_number() { return ++numbers_; }
  /// Whether node `id` was built within a region that has ended, and so is not part of the graph.
  [[nodiscard]] bool is_sealed(NodeId id) const { return id < std::ssize(sealed_) && sealed_[id]; }

  /// While this lives, new nodes are the steps of one operator: see `Node::within`.
  class OneOperator {
   public:
    explicit OneOperator(Builder& builder);
    OneOperator(const OneOperator&) = delete;
    OneOperator& operator=(const OneOperator&) = delete;
    ~OneOperator() { builder_.within_ = outer_; }

   private:
    Builder& builder_;
    int outer_;
  };
  /// Calls `build`, each of whose primitives rounds as it is written, even within an operator.
  Value as_written(const std::function<Value()>& build);

  /// A node's custom derivative replaces the rules of its primitives.
  Derivatives& derivatives() { return derivatives_; }

  /// Names the model's node that the following calls build, as "Softmax 'attn.probs'".
  void set_origin(std::string origin) { facts_.set_origin(std::move(origin)); }
  /// The file that the model came from, if any, for messages.
  void set_source(std::string source) { source_ = std::move(source); }
  [[nodiscard]] const std::string& source() const { return source_; }

  SizeFacts& facts() { return facts_; }
  [[nodiscard]] const SizeFacts& facts() const { return facts_; }
  /// The graph as built. Its earlier nodes do not reflect facts learnt later: see `infer_shapes`.
  [[nodiscard]] const Graph& graph() const { return graph_; }

 private:
  friend class RegionBuilder;

  Graph graph_;
  SizeFacts facts_;
  std::map<std::string, Index> symbols_;
  std::set<std::string> input_names_;
  std::set<std::string> output_names_;
  Derivatives derivatives_;
  ComputedSizes computed_sizes_;
  std::map<Setting, Index> settings_;
  std::vector<bool> sealed_;
  std::string source_;
  int depth_ = 0;
  std::vector<Index> steps_;
  int symbol_count_ = 0;
  int64_t numbers_ = 0;
  int within_ = 0;
  int operator_count_ = 0;
};

/// The type of `x` for a message, as "float32[batch, 768]".
std::string type_of(const Value& x);
/// `axis` counted from the front. Throws unless it is in [-rank, rank).
int normalize_axis(int64_t axis, int rank);
/// `axes` counted from the front. Throws if one is out of range or repeated.
std::vector<int> normalize_axes(const std::vector<int>& axes, int rank);
/// The shape that NumPy's rule gives, recording what it assumes.
Shape broadcast_shapes(Builder& builder, const Shape& a, const Shape& b);

}  // namespace braze
