#pragma once

// One way to compile the model that a worker is timing.

#include <optional>
#include <span>
#include <vector>

#include "driver/pipeline.h"
#include "tuning/measure/timer.h"
#include "tuning/protocol/messages.h"

namespace braze::tuning {

/// `source` as `plan` rewrites and fuses it, ready to be lowered.
Fused planned(const Graph& source, Target target, const Settings& plan);

/// Throws Error unless `move` gives a legal schedule for one of the kernels of `program`.
void check_move(const Program& program, const Move& move, const Target& target);

/// The launches of `program` that `other` has too, at `sizes`, are 0, and the rest are 1.
std::vector<double> differing_launches(const Program& program, const Program& other,
                                       const SymbolValues& sizes);

class Contender {
 public:
  /// `moves` must have passed `check_move`.
  Contender(const Fused& fused, std::span<const Move> moves, const Target& target, CodeStore& code);

  [[nodiscard]] const Executable& executable() const { return executable_; }
  /// Only for a CPU.
  Profile profile(const Timer& timer);
  /// The value of each symbol after the last profile.
  [[nodiscard]] SymbolValues profiled_sizes();

 private:
  Executable executable_;
  size_t launches_;
  std::vector<Index> symbols_;
  std::optional<ObservedModel> observed_;
};

}  // namespace braze::tuning
