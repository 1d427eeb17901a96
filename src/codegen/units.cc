#include <map>
#include <set>

#include "codegen/codegen.h"
#include "codegen/host/descriptor.h"
#include "codegen/host/launcher.h"
#include "codegen/llvm/compile_unit.h"
#include "target/dot_products.h"

namespace braze {
namespace {

struct Survey {
  /// The expressions of all variants, as a measure of their time to compile.
  size_t size = 0;
  /// The target's extensions that they use.
  std::set<std::string_view> extensions;
};

Survey survey(const Routine& routine, const Target& target) {
  Survey found;
  for (const Function& variant : routine.variants) {
    for (const Expr& e : subexpressions(stored_values(variant.body))) {
      ++found.size;
      if (e.is(Op::Dot) && !target.expands_dots && !target.is_gpu())
        found.extensions.insert(feature_for(instruction_of(e), target));
    }
  }
  return found;
}

Target with_features(Target target, const std::set<std::string_view>& extensions) {
  for (const std::string_view feature : extensions) {
    if (target.features.find(feature) == std::string::npos)
      target.features += fmt::format(",{}", feature);
  }
  return target;
}

Unit unit(const Target& target, const std::function<void(llvm::Module&)>& emit) {
  return [=](const CodeCache& cache, const ListingSink& listings) {
    return compile_unit(emit, target, cache, listings);
  };
}

}  // namespace

std::vector<Unit> units_of(const Module& module, const CudaProgram& device, const Target& target) {
  std::multimap<size_t, Unit, std::greater<>> routines;
  std::set<std::string_view> extensions;
  for (int64_t first_kernel = 0; const Routine& routine : module.routines) {
    const Survey found = survey(routine, target);
    extensions.insert(found.extensions.begin(), found.extensions.end());
    const Target own = with_features(target, found.extensions);
    routines.emplace(found.size, unit(own, [=, &routine, &device](llvm::Module& out) {
                       if (!own.is_gpu()) return emit_cpu_routine(out, routine, own);
                       emit_cuda_launcher(out, routine, device, first_kernel);
                     }));
    first_kernel += std::ssize(routine.variants);
  }

  std::vector<Unit> units = {
      unit(target, [&](llvm::Module& out) { emit_run(out, module); }),
      unit(target, [&, needed = with_features(target, extensions)](llvm::Module& out) {
        emit_descriptor(out, module, device, needed);
      })};
  for (auto& [size, routine] : routines) units.push_back(std::move(routine));
  for (const PlacedChain& chain : module.chains)
    units.push_back(unit(target, [&](llvm::Module& out) { emit_chain(out, module, chain); }));
  return units;
}

}  // namespace braze
