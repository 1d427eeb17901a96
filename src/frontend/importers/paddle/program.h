#pragma once

// A PaddlePaddle program in its intermediate representation, PIR, as Paddle writes it in JSON.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "braze/tensor.h"

namespace braze::paddle {

/// The number that a program gives a value. Messages write it as "%7".
using ValueId = int64_t;
/// Stands for an optional operand that is left out.
inline constexpr ValueId kNoValue = 0;

/// What Paddle inferred for a value. It is exact for inputs and parameters, and elsewhere a hint.
struct Type {
  enum class Kind : uint8_t { Tensor, List, Other };

  Kind kind = Kind::Other;
  /// Of a tensor, unless braze has no such type.
  std::optional<DType> dtype;
  /// Of a tensor. An unknown size is negative.
  std::vector<int64_t> shape;
  /// Of a list.
  std::vector<Type> elements;
  /// Paddle's name for the type, or for a tensor's elements.
  std::string name;
};

struct Result {
  ValueId id = kNoValue;
  Type type;
  /// No gradient flows back through it, as after `detach`.
  bool stops_gradient = false;
};

/// A dtype is its name, and an empty list holds integers. `monostate` is any other kind.
using Attribute = std::variant<std::monostate, bool, int64_t, double, std::string,
                               std::vector<int64_t>, std::vector<double>>;

struct Operation {
  /// With its dialect, as "pd_op.matmul" or "builtin.combine".
  std::string name;
  std::vector<ValueId> operands;
  std::vector<Result> results;
  /// Without those that only describe it, such as its device.
  std::map<std::string, Attribute, std::less<>> attributes;
  /// The layers that made it, as "/Encoder/Linear/", if the program says.
  std::string layer;
  /// The branches of an `if`, or the body of a `while`.
  std::vector<std::vector<Operation>> blocks;
};

/// A value that the world outside the program knows by name.
struct Endpoint {
  std::string name;
  ValueId id;
  /// Left empty for an output.
  Type type;
  /// Of a parameter: whether the .pdiparams file holds it.
  bool is_saved = false;
};

struct Program {
  /// All of the outermost block's, in order, including those that declare the endpoints.
  std::vector<Operation> operations;
  std::vector<Endpoint> inputs;
  /// Weights and buffers. A name may come more than once.
  std::vector<Endpoint> parameters;
  std::vector<Endpoint> outputs;
};

/// Knows nothing of what operators mean, so it reads those that braze does not support too.
Program parse_program(std::string_view text);

/// The values that `operation` needs: its operands, and what its blocks take from around them.
std::vector<ValueId> values_read_by(const Operation& operation);
/// As "pd_op.matmul %7 in /Encoder/Linear/".
std::string describe(const Operation& operation);
/// The dtype of a `type` that must be a tensor that braze can hold.
DType dtype_of(const Type& type);

}  // namespace braze::paddle
