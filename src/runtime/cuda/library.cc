#include "runtime/cuda/library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

namespace braze::runtime::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kLoadFlags = RTLD_NOW | RTLD_LOCAL;
constexpr const char* kVersions[] = {"13", "12"};

/// Adds the candidates for site-packages: in a wheel, this code is in site-packages/braze or in
/// site-packages/braze/lib.
void add_folders_above_braze(std::vector<fs::path>& folders) {
  Dl_info self;
  if (dladdr(&kLoadFlags, &self) == 0) return;
  const fs::path folder = fs::path(self.dli_fname).parent_path();
  folders.push_back(folder.parent_path());
  folders.push_back(folder.parent_path().parent_path());
}

void add_site_packages(const fs::path& environment, std::vector<fs::path>& folders) {
  std::error_code error;
  for (fs::directory_iterator entry(environment / "lib", error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with("python3")) {
      folders.push_back(entry->path() / "site-packages");
    }
  }
}

/// Where pip may have put packages.
std::vector<fs::path> package_folders() {
  std::vector<fs::path> folders;
  add_folders_above_braze(folders);
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* environment = setting(variable)) add_site_packages(environment, folders);
  }
  return folders;
}

std::vector<fs::path> library_folders(const char* package) {
  std::vector<fs::path> folders;
  for (const fs::path& packages : package_folders()) {
    // CUDA 13's packages share a folder, and each of CUDA 12's has its own.
    folders.push_back(packages / "nvidia/cu13/lib");
    folders.push_back(packages / "nvidia" / package / "lib");
  }
  for (const char* toolkit :
       {setting("CUDA_HOME"), setting("CUDA_PATH"), setting("CONDA_PREFIX"), "/usr/local/cuda"}) {
    if (toolkit == nullptr) continue;
    folders.push_back(fs::path(toolkit) / "lib64");
    folders.push_back(fs::path(toolkit) / "lib");
  }
  // A relative path would load code from the current directory, which is not to be trusted.
  std::erase_if(folders, [](const fs::path& folder) { return folder.is_relative(); });
  return folders;
}

}  // namespace

const char* setting(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' ? value : nullptr;
}

std::optional<Library> Library::open(const char* file) {
  if (void* handle = dlopen(file, kLoadFlags)) return Library(handle);
  return std::nullopt;
}

std::optional<Library> Library::find(const char* variable, const char* name, const char* package) {
  if (const char* file = setting(variable)) return open(file);

  std::vector<std::string> files;
  for (const char* version : kVersions) {
    files.push_back(std::string("lib") + name + ".so." + version);
    if (void* handle = dlopen(files.back().c_str(), kLoadFlags | RTLD_NOLOAD)) {
      return Library(handle);
    }
  }
  std::vector<fs::path> folders = library_folders(package);
  folders.emplace_back();  // a bare name, for the loader to search for
  for (const fs::path& folder : folders) {
    for (const std::string& file : files) {
      if (const auto library = open((folder / file).c_str())) return library;
    }
  }
  return std::nullopt;
}

void* Library::symbol(const char* name) const { return dlsym(handle_, name); }

void Library::load_neighbour(const char* file) const {
  const link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return;
  open((fs::path(map->l_name).parent_path() / file).c_str());
}

}  // namespace braze::runtime::cuda
