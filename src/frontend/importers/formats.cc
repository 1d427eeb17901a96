#include "frontend/importers/formats.h"

#include <strings.h>

#include "braze/paddle.h"

namespace braze {

Model load_model(const std::filesystem::path& file, const ImportOptions& options) {
  for (const char* extension : {".json", ".pdmodel", ".pdiparams"}) {
    if (strcasecmp(file.extension().c_str(), extension) == 0) return paddle::load(file, options);
  }
  if (strcasecmp(file.extension().c_str(), ".braze") == 0) return load_text_graph(file, options);
  return onnx::load(file, options);
}

Model load_onnx(const std::filesystem::path& file, const DimRanges& dims) {
  return onnx::load(file, {dims});
}

Model parse_onnx(std::span<const std::byte> bytes, const DimRanges& dims) {
  return onnx::parse(bytes, {dims});
}

Model load_paddle(const std::filesystem::path& file, const DimRanges& dims) {
  return paddle::load(file, {dims});
}

}  // namespace braze
