#pragma once

// Finds NVIDIA's libraries at run time, so that braze builds and runs on the CPU without them.

#include <optional>

namespace braze::runtime::cuda {

/// A shared library, which stays loaded for the life of the process.
class Library {
 public:
  /// `file` is as for dlopen: a path, or a name to search for.
  static std::optional<Library> open(const char* file);

  /// Loads lib<name>.so of CUDA 13 or 12. If the environment variable `variable` is set, it gives
  /// the file's path and nothing else is tried. Otherwise tries, in order: a copy that is already
  /// loaded; the pip `package`, beside braze or in the active environment; a toolkit; the loader's
  /// path.
  static std::optional<Library> find(const char* variable, const char* name, const char* package);

  /// Null if there is no such symbol.
  [[nodiscard]] void* symbol(const char* name) const;

  /// Loads `file` from this library's folder, if it is there. This library can then open it by
  /// name, even though the folder is not on the loader's path.
  void load_neighbour(const char* file) const;

 private:
  explicit Library(void* handle) : handle_(handle) {}

  void* handle_;
};

/// The value of an environment variable, or null if it is unset or empty.
const char* setting(const char* variable);

}  // namespace braze::runtime::cuda
