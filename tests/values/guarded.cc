#include "values/guarded.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "frontend/builder/builder.h"
#include "ir/diagnostics.h"
#include "ir/text/graph_text.h"

namespace braze::test {
namespace {

enum class Edge : uint8_t { Start, End };

/// A copy of some bytes, at one edge of the pages between two guards. Poison fills the rest.
class GuardedBytes {
 public:
  GuardedBytes(std::span<const std::byte> contents, Edge edge, std::byte poison) : poison_(poison) {
    const size_t page = getpagesize(), length = (contents.size() + page - 1) / page * page;
    void* start = mmap(nullptr, length + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) refuse("cannot map {} bytes", length);
    mapping_ = {static_cast<std::byte*>(start), length + 2 * page};
    pages_ = mapping_.subspan(page, length);
    allow(PROT_READ | PROT_WRITE);
    std::ranges::fill(pages_, poison);
    bytes_ = edge == Edge::Start ? pages_.first(contents.size()) : pages_.last(contents.size());
    std::ranges::copy(contents, bytes_.begin());
  }
  GuardedBytes(const GuardedBytes&) = delete;
  GuardedBytes& operator=(const GuardedBytes&) = delete;
  ~GuardedBytes() { munmap(mapping_.data(), mapping_.size()); }

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  void allow(int access) const {
    if (mprotect(pages_.data(), pages_.size(), access) != 0) refuse("cannot protect a tensor");
  }

  [[nodiscard]] bool margin_is_intact() const {
    const size_t length = pages_.size() - bytes_.size();
    const auto margin = bytes_.data() == pages_.data() ? pages_.last(length) : pages_.first(length);
    return std::ranges::count(margin, poison_) == std::ssize(margin);
  }

 private:
  std::byte poison_;
  std::span<std::byte> mapping_, pages_, bytes_;
};

Executable::Outputs run_at(Edge edge, std::byte poison, const Executable& executable,
                           const NamedTensors& inputs) {
  Executable::Outputs outputs = poisoned_outputs(executable, inputs, poison);
  std::list<GuardedBytes> sources, results;
  const auto place = [&](const auto& tensors, std::list<GuardedBytes>& copies) {
    std::vector<braze_tensor> views;
    for (const auto& [name, tensor] : tensors) {
      views.push_back(Executable::view(name, tensor));
      views.back().data = copies.emplace_back(tensor.bytes(), edge, poison).bytes().data();
    }
    return views;
  };
  const std::vector<braze_tensor> in = place(inputs, sources), out = place(outputs, results);
  for (const GuardedBytes& source : sources) source.allow(PROT_READ);
  throw_if_failed(braze_run(executable.handle(), in.data(), in.size(), out.data(), out.size()));

  auto result = results.begin();
  for (const auto& [name, tensor] : outputs) {
    if (!result->margin_is_intact()) refuse("bytes beside output '{}' were written", name);
    std::ranges::copy(result++->bytes(), tensor.bytes().begin());
  }
  return outputs;
}

/// Runs with each output in the memory of an input of its type and size, as far as there are such.
void run_in_place(const Executable& executable, const NamedTensors& inputs,
                  const Executable::Outputs& expected) {
  std::list<GuardedBytes> memory;
  std::vector<braze_tensor> in, out;
  for (const auto& [name, tensor] : inputs) {
    in.push_back(Executable::view(name, tensor));
    in.back().data = memory.emplace_back(tensor.bytes(), Edge::End, kPoison).bytes().data();
  }
  // An input "x" is kept for the output "x'", if there is one.
  std::vector<braze_tensor> spare = in;
  const auto is_updated = [&](const braze_tensor& x) {
    return std::ranges::count(expected, std::string(x.name) + "'",
                              &Executable::Outputs::value_type::first) > 0;
  };
  for (const auto& [name, tensor] : expected) {
    braze_tensor& output = out.emplace_back(Executable::view(name, tensor));
    const auto host = std::ranges::find_if(spare, [&](const braze_tensor& x) {
      return x.dtype == output.dtype && braze_tensor_bytes(&x) == braze_tensor_bytes(&output) &&
             (is_updated(x) ? std::string(x.name) + "'" == output.name : true);
    });
    if (host == spare.end()) {
      output.data = memory.emplace_back(tensor.bytes(), Edge::End, kPoison).bytes().data();
      continue;
    }
    output.data = host->data;
    spare.erase(host);
  }
  throw_if_failed(braze_run(executable.handle(), in.data(), in.size(), out.data(), out.size()));
  for (size_t i = 0; const auto& [name, tensor] : expected) {
    if (!std::ranges::equal(tensor.bytes(), std::span(static_cast<std::byte*>(out[i++].data),
                                                      tensor.bytes().size())))
      refuse("output '{}' changes when outputs share the inputs' memory", name);
  }
}

}  // namespace

Executable::Outputs poisoned_outputs(const Executable& executable, const NamedTensors& inputs,
                                     std::byte poison) {
  std::vector<braze_tensor> in, out(executable.outputs().size());
  in.reserve(inputs.size());
  for (const auto& [name, tensor] : inputs) in.push_back(Executable::view(name, tensor));
  throw_if_failed(
      braze_infer_outputs(executable.handle(), in.data(), in.size(), out.data(), out.size()));
  Executable::Outputs outputs, found;
  for (const braze_tensor& output : out) {
    std::vector<int64_t> shape(output.shape, output.shape + output.rank);
    if (std::ranges::count(shape, -1) > 0) {
      if (found.empty()) found = executable.run(inputs);
      shape = found[outputs.size()].second.shape();
    }
    const Tensor tensor(static_cast<DType>(output.dtype), shape);
    std::ranges::fill(tensor.bytes(), poison);
    outputs.emplace_back(output.name, tensor);
  }
  return outputs;
}

Executable::Outputs run_between_guard_pages(const Executable& executable,
                                            const NamedTensors& inputs) {
  Executable::Outputs outputs = run_at(Edge::End, kPoison, executable, inputs);
  const Executable::Outputs again = run_at(Edge::Start, ~std::byte{}, executable, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!std::ranges::equal(outputs[i].second.bytes(), again[i].second.bytes()))
      refuse("output '{}' depends on where the tensors lie, or on poison", outputs[i].first);
  }
  run_in_place(executable, inputs, outputs);
  return outputs;
}

Model unchecked_element(int start) {
  Graph graph = parse_graph(R"(braze graph 1
      %0: int32[8] = input
      %1: int32[1] = slice %0 axes [0] indices [0]
      input "x" is %0
      output "y" is %1)");
  graph.nodes[1].indices = {start};
  return Builder::model_of(graph);
}

}  // namespace braze::test
