#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "braze/error.h"
#include "braze/tensor.h"

namespace braze {

/// Matches a function that throws an Error whose message contains `part`.
inline auto Refuses(const std::string& part) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(part));
}

/// Evaluates `predicate` in a forked child. A child that hangs is killed, and counts as false.
bool holds_in_forked_child(auto predicate) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    std::_Exit(predicate() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/// Irregular values in [-4, 4), so that the order of a sum shows in its rounding.
inline Tensor sample(std::vector<int64_t> shape) {
  Tensor tensor(DType::F32, std::move(shape));
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set_real(i, static_cast<double>(i * 7919 % 10007) * 8 / 10007 - 4);
  }
  return tensor;
}

inline Tensor integers(const std::vector<int64_t>& values) {
  Tensor tensor(DType::I64, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, values[i]);
  return tensor;
}

}  // namespace braze
