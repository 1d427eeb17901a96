#include "cli/input_file.h"

#include <utility>

#include "cli/npy.h"
#include "cli/npz.h"
#include "frontend/mapped_file.h"
#include "frontend/within.h"

namespace braze {

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  within(path_.native(), [&] {
    const MappedFile file(path_);
    if (file.bytes().empty()) refuse("cannot read as .npz or .npy: the file is empty");
    if (is_git_lfs_pointer(file.bytes())) {
      refuse("this is a Git LFS pointer: fetch it with `git lfs pull`");
    }
    if (is_npy(file.bytes())) unnamed_ = decode_npy(file.bytes());
  });
  if (!unnamed_) named_ = read_npz(path_);
}

NamedTensors InputFile::arrays_for(std::span<const std::string> names) const {
  if (!unnamed_) return named_;
  if (names.size() != 1) {
    refuse("{}: an .npy file holds one array, but the model has {} inputs: use an .npz file",
           path_.native(), names.size());
  }
  return {{names.front(), *unnamed_}};
}

}  // namespace braze
