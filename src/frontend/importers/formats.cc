#include "frontend/importers/formats.h"

#include <strings.h>

#include <algorithm>

#include "braze/paddle.h"
#include "frontend/builder/builder.h"
#include "frontend/importers/within.h"

namespace braze {
namespace {

Format format_of(const std::filesystem::path& file) {
  for (const char* extension : {".json", ".pdmodel", ".pdiparams"}) {
    if (strcasecmp(file.extension().c_str(), extension) == 0) return Format::Paddle;
  }
  return strcasecmp(file.extension().c_str(), ".braze") == 0 ? Format::TextGraph : Format::Onnx;
}

}  // namespace

SavedModel::SavedModel(const std::filesystem::path& file, std::optional<Format> format)
    : file_(file), format_(format.value_or(format_of(file))) {
  within(file.native(), [&] {
    if (format_ == Format::Paddle) paddle::parameters_beside(file);
    const SourceFile& model = files_.emplace(file).model();
    // A protobuf message's length has 32 bits. A larger file may be the weights, given by mistake.
    if (format_ == Format::Onnx && model.size() > UINT32_MAX)
      refuse("this is not an ONNX model, which cannot be as large as 4 GiB");
    memory_ = files_->read_all(model);
    contents_ = text_in(memory_);
  });
}

SavedModel::SavedModel(std::span<const std::byte> onnx)
    : contents_(reinterpret_cast<const char*>(onnx.data()), onnx.size()) {}

std::set<std::filesystem::path> SavedModel::files_beside() const {
  if (!files_ || format_ == Format::TextGraph) return {};
  if (format_ == Format::Onnx) return onnx::external_files(contents());
  const std::filesystem::path parameters = paddle::parameters_beside(file_);
  std::error_code unknown;
  return exists(parameters, unknown) ? std::set{parameters.filename()}
                                     : std::set<std::filesystem::path>();
}

void SavedModel::visit_files_beside(const std::function<void(std::span<const std::byte>)>& visit) {
  constexpr size_t kPieceBytes = size_t{256} << 10;
  if (!files_) return;
  for (const std::filesystem::path& location : files_beside()) {
    const SourceFile file = files_->open_beside(location);
    const size_t size = file.size();
    visit(std::as_bytes(std::span(&size, 1)));
    std::vector<std::byte> piece;
    for (size_t offset = 0; offset < size; offset += kPieceBytes) {
      piece.resize(std::min(kPieceBytes, size - offset));
      files_->read(file, offset, piece);
      visit(piece);
    }
  }
}

Model SavedModel::import(const ImportOptions& options) && {
  if (!files_) return onnx::parse(contents(), nullptr, options);
  // Importing frees the pages of the weights, which would then read as zeros.
  const std::string_view text = std::exchange(contents_, {});
  ModelFiles& files = *files_;
  return within(file_.native(), [&] {
    Model model = format_ == Format::Onnx ? onnx::parse(text, &files, options)
                  : format_ == Format::Paddle
                      ? paddle::load(text, files, paddle::parameters_beside(file_), options)
                      : parse_text_graph(text, options);
    files.check_unchanged();
    Builder::of(model).set_source(file_.string());
    return model;
  });
}

Model load_onnx(const std::filesystem::path& file, const DimRanges& dims) {
  return SavedModel(file, Format::Onnx).import({dims});
}

Model parse_onnx(std::span<const std::byte> bytes, const DimRanges& dims) {
  return SavedModel(bytes).import({dims});
}

Model load_paddle(const std::filesystem::path& file, const DimRanges& dims) {
  return SavedModel(file, Format::Paddle).import({dims});
}

}  // namespace braze
