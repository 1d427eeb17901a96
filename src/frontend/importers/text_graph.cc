#include "frontend/builder/builder.h"
#include "frontend/importers/formats.h"
#include "frontend/importers/source_files.h"
#include "frontend/importers/within.h"
#include "ir/text/graph_text.h"

namespace braze {

Model load_text_graph(const std::filesystem::path& file, const ImportOptions& options) {
  return within(file.string(), [&] {
    // Autodiff needs the builder's derivatives for composites, which the text lacks.
    if (!options.variables.empty()) refuse("a text graph cannot be differentiated");
    if (!options.constants.empty() || !options.outputs.empty() || !options.overridden.empty())
      refuse("a text graph has no options for its inputs and outputs: edit its text");
    const Model model = Builder::model_of(parse_graph(read_file(file), options.dims));
    Builder::of(model).set_source(file.string());
    return model;
  });
}

}  // namespace braze
