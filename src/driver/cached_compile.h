#pragma once

// Compiling by way of the cache, as the command line and every Python front end do.

#include <filesystem>

#include "braze/executable.h"
#include "driver/cache.h"

namespace braze {

struct LoadedModel {
  Executable executable;
  ArtifactSummary summary;
};

/// On a hit, the model's files are only hashed. On a miss, `model` is freed once it is imported,
/// and each weight once it is packed.
LoadedModel compile_and_load(SavedModel model, const ImportOptions& import,
                             const CompileOptions& options);
LoadedModel compile_and_load(const Model& model, const CompileOptions& options);

/// Writes the artifact to `output` as `save` does. No code is loaded, so any target serves.
ArtifactSummary compile_and_save(SavedModel model, const ImportOptions& import,
                                 const CompileOptions& options,
                                 const std::filesystem::path& output);

}  // namespace braze
