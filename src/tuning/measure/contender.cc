#include "tuning/measure/contender.h"

#include <algorithm>
#include <map>

#include "driver/pins.h"
#include "fusion/joining.h"
#include "ir/diagnostics.h"
#include "ir/graph/symbols.h"
#include "lowering/legality.h"

namespace braze::tuning {
namespace {

/// The variants of `kernel`. With a move, it has only that one and the one for every size.
std::vector<Variant> variants_of(const Kernel& kernel, const Move* move, const Target& target) {
  const std::vector<Design> designs = designs_for(kernel, target);
  std::vector<Variant> variants;
  for (const Design& design : designs) {
    const bool is_moved = move != nullptr && design.suffix == move->variant;
    if (move == nullptr || is_moved || &design == &designs.back())
      variants.push_back(design.draw(is_moved ? move->settings : Settings()));
  }
  return variants;
}

Tensor compile(const Fused& fused, std::span<const Move> moves, const Target& target,
               CodeStore& code) {
  const auto schedule = [&](const Kernel& kernel) {
    const auto move =
        std::ranges::find(moves, &kernel - fused.program.kernels.data(), &Move::kernel);
    return variants_of(kernel, move != moves.end() ? &*move : nullptr, target);
  };
  PassLog log;
  return assemble_artifact({build_module(fused.graph, fused.program, schedule, target, code, log)});
}

/// What decides a launch's time: its kernel, and how its chain is cut.
std::vector<Digest> signatures(const Program& program, const SymbolValues& sizes) {
  std::vector<Digest> kernels(program.kernels.size());
  std::ranges::transform(program.kernels, kernels.begin(),
                         [](const Kernel& kernel) { return digest_of(kernel); });
  std::vector<Digest> launches;
  launches.reserve(program.launches.size());
  for (const Launch& launch : program.launches) launches.push_back(kernels[launch.kernel]);
  for (const Chain& chain : program.chains) {
    Digest whole;
    whole.add(repeats_of(program, chain.first, sizes_in_launch(program, chain.first, sizes)));
    const auto links = std::span(launches).subspan(chain.first, chain.end - chain.first);
    for (const Digest& link : links) whole.add(link);
    for (Digest& link : links) link.add(whole);
  }
  return launches;
}

}  // namespace

Fused planned(const Graph& source, Target target, const Settings& plan) {
  target.choose = following(plan);
  PassLog log;
  Fused fused =
      rewrite_and_fuse(pinned(source, plan), target, [](const TuningKey&) { return false; }, log);
  fused.program = with_shared_buffers(fused, log);
  return fused;
}

void check_move(const Program& program, const Move& move, const Target& target) {
  if (move.kernel >= std::ssize(program.kernels) ||
      tuning_key_of(program.kernels[move.kernel]).structure != move.structure)
    refuse("the kernel depends on the values of the weights");
  const Kernel& kernel = program.kernels[move.kernel];
  const Nest nest = replay(kernel, variants_of(kernel, &move, target)[0].schedule);
  check_machine(nest, target);
  prove_legal(nest);
}

std::vector<double> differing_launches(const Program& program, const Program& other,
                                       const SymbolValues& sizes) {
  const std::vector<Digest> own = signatures(program, sizes);
  std::map<Digest, int> excess;
  for (const Digest& launch : own) ++excess[launch];
  for (const Digest& launch : signatures(other, sizes)) --excess[launch];
  std::vector<double> differs;
  differs.reserve(own.size());
  for (const Digest& launch : own) differs.push_back(excess[launch] != 0 ? 1 : 0);
  return differs;
}

Contender::Contender(const Fused& fused, std::span<const Move> moves, const Target& target,
                     CodeStore& code)
    : executable_(Executable::load(compile(fused, moves, target, code))),
      launches_(fused.program.launches.size()),
      symbols_(joined(symbols_of(fused.graph), computed_symbols(fused.graph))) {}

Profile Contender::profile(const Timer& timer) {
  if (!observed_) observed_.emplace(executable_.bytes());
  return timer.profile(*observed_, launches_);
}

SymbolValues Contender::profiled_sizes() {
  const std::vector<int64_t> values = observed_.value().symbols();
  SymbolValues sizes;
  for (size_t i = 0; i < symbols_.size(); ++i) sizes[name_of(symbols_[i])] = values.at(i);
  return sizes;
}

}  // namespace braze::tuning
