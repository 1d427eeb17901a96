#include "frontend/builder/builder.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"
#include "ir/text/graph_text.h"

namespace braze {

Model load_text_graph(const std::filesystem::path& file, const ImportOptions& options) {
  return within(file.string(), [&] {
    // The rules for composites and loops are the builder's, and the text has only primitives.
    if (!options.variables.empty()) refuse("a text graph cannot be differentiated");
    const Model model = Builder::model_of(parse_graph(read_file(file), options.dims));
    Builder::of(model).set_source(file.string());
    return model;
  });
}

}  // namespace braze
