#pragma once

#include "runtime/cuda/driver.h"

namespace braze::runtime::cuda {

/// Makes a card's primary context current on this thread until the end of the scope. All code in
/// this folder that uses a card, destructors included, must run inside such a scope.
class ContextScope {
 public:
  /// Fails if there is no driver or no such card.
  explicit ContextScope(int card);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

/// Until the end of the scope, this thread may wait for events and free resources without spoiling
/// a graph that anyone is capturing.
class BesideCaptures {
 public:
  BesideCaptures() { driver().exchange_capture_mode(&mode_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures() { driver().exchange_capture_mode.attempt(&mode_); }

 private:
  int mode_ = kCaptureModeRelaxed;
};

/// The CUdevice whose context is current.
int current_device();

}  // namespace braze::runtime::cuda
