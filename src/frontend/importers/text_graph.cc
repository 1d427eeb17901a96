#include "frontend/builder/builder.h"
#include "frontend/importers/formats.h"
#include "ir/diagnostics.h"
#include "ir/text/graph_text.h"

namespace braze {

Model parse_text_graph(std::string_view text, const ImportOptions& options) {
  // Autodiff needs the builder's derivatives for composites, which the text lacks.
  if (!options.variables.empty()) refuse("a text graph cannot be differentiated");
  if (!options.constants.empty() || !options.outputs.empty() || !options.overridden.empty())
    refuse("a text graph has no options for its inputs and outputs: edit its text");
  return Builder::model_of(parse_graph(text, options.dims));
}

}  // namespace braze
