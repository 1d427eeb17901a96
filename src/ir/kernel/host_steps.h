#pragma once

// The host's program: the code around the launches, which reads sizes, gets memory, and decides
// what runs next.

#include <cstddef>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "ir/graph/graph.h"

namespace braze {

using TensorId = int;

/// A symbol that stands for a formula of the model's sizes, and of earlier definitions.
struct Definition {
  Index symbol;
  Index value;
};

namespace host {

struct Step;
using Steps = std::vector<Step>;

/// A *stretch*: the launches from `first` up to `end`, between which no size changes.
struct Launches {
  size_t first;
  size_t end;
};

/// Waits for the int64 `tensor`, and gives its elements to `symbols`.
struct ReadSizes {
  TensorId tensor;
  std::vector<Index> symbols;
  /// The model's node to blame for a size that is out of range.
  std::string origin;
};

/// Gives the symbols their values, all at once.
struct Assign {
  std::vector<Definition> definitions;
};

/// Ends the run unless all of `requirements` hold.
struct Check {
  std::vector<Requirement> requirements;
};

/// Gives `tensor` room for `bytes`, of which the first `kept` keep their contents.
struct Reserve {
  TensorId tensor;
  Index bytes;
  Index kept = 0;
};

/// Gives each thread as much scratch memory as the greatest of `bytes`.
struct ReserveScratch {
  std::vector<Index> bytes;
};

/// At the end of a loop's step, exchanges the memory of a carried value and of its next value.
struct Swap {
  TensorId state;
  TensorId next;
};

/// Runs one side, by whether `condition` is positive.
struct Fork {
  Index condition;
  Steps if_true;
  Steps if_false;
  /// Whether both sides do the same in other ways, so that the sizes of both are always sound.
  bool has_equal_sides = false;
};

/// Runs `body` as long as `condition` is positive.
struct Repeat {
  Index condition;
  Steps body;
};

struct Step : std::variant<Launches, ReadSizes, Assign, Check, Reserve, ReserveScratch, Swap, Fork,
                           Repeat> {
  using variant::variant;
};

/// The lists of steps that `step` holds.
std::vector<Steps*> children_of(Step& step);
std::vector<const Steps*> children_of(const Step& step);

/// Visits each step, and then the steps within it.
void for_each_step(Steps& steps, const std::function<void(Step&)>& visit);
void for_each_step(const Steps& steps, const std::function<void(const Step&)>& visit);

/// The tensors that `step` itself names.
std::vector<TensorId*> tensors_of(Step& step);

/// `launch_text` gives the lines for the launch at a position.
std::string to_string(const Steps& steps, const std::function<std::string(size_t)>& launch_text,
                      const std::string& indent = "");

}  // namespace host
}  // namespace braze
