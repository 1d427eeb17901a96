#include "driver/cached_compile.h"

#include <malloc.h>

#include "driver/files.h"
#include "runtime/artifact/artifact_bytes.h"
#include "runtime/artifact/format.h"
#include "runtime/failure.h"

namespace braze {
namespace {

/// Nothing if the cache is off, or the key cannot be made. Compiling then reports the cause.
std::optional<CacheEntry> entry_for(const CompileOptions& options, auto&... source) {
  if (!CacheEntry::is_enabled()) return std::nullopt;
  try {
    return CacheEntry(CacheKey().add(source...).add(options));
  } catch (const Error&) {
    return std::nullopt;
  }
}

ArtifactSummary summary_of(const Artifact& artifact) {
  return {artifact.op_count(), artifact.kernels()};
}

Artifact compile_and_store(const Model& model, const CompileOptions& options,
                           const std::optional<CacheEntry>& entry) {
  Artifact artifact = compile(model, options);
  if (entry) entry->store(artifact.bytes(), summary_of(artifact));
  return artifact;
}

Model import_and_free(SavedModel& model, const ImportOptions& import) {
  return SavedModel(std::move(model)).import(import);
}

LoadedModel load(const std::optional<CacheEntry>& entry,
                 const std::function<Artifact()>& on_a_miss) {
  std::optional<Executable> executable;
  const auto use = [&](const std::filesystem::path& file) { executable = Executable::load(file); };
  if (auto summary = entry ? entry->find(use) : std::nullopt)
    return {std::move(executable).value(), *std::move(summary)};
  const Artifact artifact = on_a_miss();
  // The heap would otherwise keep all that the compiler has freed, which includes the weights.
  constexpr size_t kLargeArtifact = size_t{1} << 20;
  if (artifact.bytes().size() > kLargeArtifact) malloc_trim(0);
  return {Executable::load(artifact.bytes()), summary_of(artifact)};
}

}  // namespace

LoadedModel compile_and_load(SavedModel model, const ImportOptions& import,
                             const CompileOptions& options) {
  const std::optional<CacheEntry> entry = entry_for(options, model, import);
  return load(entry, [&] {
    const Model graph = import_and_free(model, import);
    return compile_and_store(graph, options, entry);
  });
}

LoadedModel compile_and_load(const Model& model, const CompileOptions& options) {
  const std::optional<CacheEntry> entry = entry_for(options, model);
  return load(entry, [&] { return compile_and_store(model, options, entry); });
}

ArtifactSummary compile_and_save(SavedModel model, const ImportOptions& import,
                                 const CompileOptions& options,
                                 const std::filesystem::path& output) {
  const std::optional<CacheEntry> entry = entry_for(options, model, import);
  std::optional<runtime::ArtifactBytes> stored;
  const auto use = [&](const std::filesystem::path& file) {
    try {
      runtime::parse_artifact(stored.emplace(runtime::ArtifactBytes::read(file.c_str())).bytes());
    } catch (const runtime::Failure& failure) {
      throw Error(failure.what());
    }
  };
  if (auto summary = entry ? entry->find(use) : std::nullopt) {
    write_file_atomically(output, stored.value().bytes());
    return *std::move(summary);
  }
  const Model graph = import_and_free(model, import);
  const Artifact artifact = compile_and_store(graph, options, entry);
  save(artifact, output);
  return summary_of(artifact);
}

}  // namespace braze
