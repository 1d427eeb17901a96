#include "cli/input_file.h"

#include <utility>

#include "cli/npy.h"
#include "cli/npz.h"
#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"

namespace braze {

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  within(path_.native(), [&] {
    const std::string head = SourceFile(path_).head();
    if (head.empty()) refuse("cannot read as .npz or .npy: the file is empty");
    if (is_git_lfs_pointer(head)) refuse("this is a Git LFS pointer: fetch it with `git lfs pull`");
    if (is_npy(head)) unnamed_ = decode_npy(read_file(path_));
  });
  if (!unnamed_) named_ = read_npz(path_);
}

NamedTensors InputFile::arrays_for(std::span<const std::string> names) const {
  // numpy.savez gives the name "arr_0" to an array that is passed without a name.
  if (names.size() == 1 && named_.size() == 1 && named_.contains("arr_0"))
    return {{names.front(), named_.begin()->second}};
  if (!unnamed_) return named_;
  if (names.size() != 1) {
    refuse("{}: an .npy file holds one array, but the model has {} inputs: use an .npz file",
           path_.native(), names.size());
  }
  return {{names.front(), *unnamed_}};
}

}  // namespace braze
