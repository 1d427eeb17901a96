#pragma once

// What identifies a compile: all that can change its artifact.

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "braze/compiler.h"
#include "frontend/importers/formats.h"
#include "ir/graph/graph.h"

namespace llvm {
class BLAKE3;
}

namespace braze {

/// A BLAKE3 hash of a list of parts. Models come from strangers and entries are native code, so it
/// must be infeasible to make one model pass for another.
class CacheKey {
 public:
  /// Starts with the identity of this build of the compiler.
  CacheKey();
  ~CacheKey();
  CacheKey(const CacheKey&) = delete;
  CacheKey& operator=(const CacheKey&) = delete;

  CacheKey& add(std::span<const std::byte> bytes);
  CacheKey& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  /// The graph, with its constants.
  CacheKey& add(const Model& model);
  /// The contents of all the model's files. Throws Error if one cannot be read.
  CacheKey& add(SavedModel& model, const ImportOptions& options);
  /// The options, what their targets mean on this machine, and the tuning records that they select.
  CacheKey& add(const CompileOptions& options);

  /// The hash so far, in hexadecimal.
  [[nodiscard]] std::string text() const;

 private:
  void add_constants(const Graph& graph);

  std::unique_ptr<llvm::BLAKE3> hash_;
};

}  // namespace braze
