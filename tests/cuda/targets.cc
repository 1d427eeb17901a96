#include <list>

#include "cuda/card_support.h"
#include "values/guarded.h"
#include "values/reference.h"

namespace braze::test {

const std::vector<std::string>& targets() {
  static const std::vector<std::string> names = {"cuda:sm_90"};
  return names;
}

/// Few, because each graph goes through NVRTC twice, and through the host's compiler.
int random_graph_count() { return 50; }

Runner load(const Artifact& artifact) { return load_in_this_process(artifact); }

/// Gives each tensor an allocation of its own, so that the emulator catches any access outside it.
Runner load_guarded(const Artifact& artifact) {
  return [executable = Executable::load(artifact.bytes())](const NamedTensors& inputs) {
    const braze_cuda_queue queue = {};
    Executable::Outputs outputs = poisoned_outputs(executable, inputs, kPoison);
    std::list<CardTensor> sources, results;
    std::vector<braze_tensor> in, out;
    for (const auto& [name, tensor] : inputs)
      in.push_back(sources.emplace_back(queue, tensor).view(name.c_str()));
    for (const auto& [name, tensor] : outputs)
      out.push_back(results.emplace_back(queue, tensor).view(name.c_str()));
    throw_if_failed(
        braze_cuda_run(executable.handle(), &queue, in.data(), in.size(), out.data(), out.size()));
    auto result = results.begin();
    for (auto& [name, tensor] : outputs) tensor = result++->read();
    return outputs;
  };
}

}  // namespace braze::test
