#pragma once

#include <string_view>

#include "ir/undecided.h"

namespace braze {

/// Runs `action`, and puts "<place>: " before the message of any Error that it throws.
template <typename Action>
auto within(std::string_view place, Action action) {
  try {
    return action();
  } catch (const Undecided& error) {
    refuse_until_fixed("{}: {}", place, error.what());
  } catch (const Error& error) {
    refuse("{}: {}", place, error.what());
  }
}

}  // namespace braze
