#pragma once

#include <string_view>

#include "ir/diagnostics.h"

namespace braze {

/// A refusal that fixing some of the inputs' sizes or values may lift.
class Undecided : public Error {
 public:
  explicit Undecided(std::string_view message) : Error(visible(message)) {}
};

/// Runs `action`, and puts "<place>: " before the message of any Error that it throws.
template <typename Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const Undecided& error) {
    throw Undecided(fmt::format("{}: {}", place, error.what()));
  } catch (const Error& error) {
    refuse("{}: {}", place, error.what());
  }
}

}  // namespace braze
