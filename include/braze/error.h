#pragma once

#include <stdexcept>

namespace braze {

/// The base of every exception with which braze refuses a model or a call. Its message names the
/// file, node or input, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace braze
