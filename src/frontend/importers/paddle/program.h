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
  /// A tensor's element type, if braze has that type.
  std::optional<DType> dtype;
  /// A tensor's sizes. An unknown size is negative.
  std::vector<int64_t> shape;
  /// The types of a list's elements.
  std::vector<Type> elements;
  /// Paddle's name for the type, or for a tensor's elements.
  std::string name;
};

struct Result {
  ValueId id = kNoValue;
  Type type;
  /// Whether no gradient flows back through this result, as after `detach`.
  bool stops_gradient = false;
};

/// An attribute's value. A dtype is held as its name, an empty list as a list of integers, and any
/// kind that braze does not read as `monostate`.
using Attribute = std::variant<std::monostate, bool, int64_t, double, std::string,
                               std::vector<int64_t>, std::vector<double>>;

struct Operation {
  /// The operator's name with its dialect, as "pd_op.matmul" or "builtin.combine".
  std::string name;
  std::vector<ValueId> operands;
  std::vector<Result> results;
  /// The attributes, except for annotations such as the device.
  std::map<std::string, Attribute, std::less<>> attributes;
  /// The layers that made it, as "/Encoder/Linear/", if the program says.
  std::string layer;
  /// The branches of an `if`, or the body of a `while`.
  std::vector<std::vector<Operation>> blocks;
  /// The values that the body of a `while` is given at each step.
  std::vector<ValueId> parameters;
};

/// A value that the world outside the program knows by name.
struct Endpoint {
  std::string name;
  ValueId id;
  /// Left empty for an output.
  Type type;
  /// For a parameter, whether the .pdiparams file holds it.
  bool is_saved = false;
};

struct Program {
  /// The outermost block's operations, in order, including those that declare the endpoints.
  std::vector<Operation> operations;
  std::vector<Endpoint> inputs;
  /// Weights and buffers. A name may come more than once.
  std::vector<Endpoint> parameters;
  std::vector<Endpoint> outputs;
};

/// Parses only the program's structure, so it also accepts operators that braze does not support.
Program parse_program(std::string_view text);

/// The values that `operation` needs: its operands, and what its blocks take from around them.
std::vector<ValueId> values_read_by(const Operation& operation);
/// The operation's name for a message, as "pd_op.matmul %7 in /Encoder/Linear/".
std::string describe(const Operation& operation);
/// The dtype of a `type` that must be a tensor that braze can hold.
DType dtype_of(const Type& type);

}  // namespace braze::paddle
