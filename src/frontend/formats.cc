#include "frontend/formats.h"

#include "braze/paddle.h"

namespace braze {

Model load_model(const std::filesystem::path& file, const DimRanges& dims) {
  for (const char* extension : {".json", ".pdmodel", ".pdiparams"}) {
    if (file.extension() == extension) return load_paddle(file, dims);
  }
  return load_onnx(file, dims);
}

}  // namespace braze
