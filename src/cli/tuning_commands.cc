#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/print.h"
#include "driver/files.h"
#include "frontend/builder/builder.h"
#include "ir/diagnostics.h"
#include "records/records.h"
#include "tuning/tune.h"

namespace braze {
namespace {

tuning::TunedInputs inputs_in(const std::filesystem::path& file, const Model& model) {
  std::vector<std::string> names;
  for (const Port& input : Builder::of(model).graph().inputs) names.push_back(input.name);
  tuning::TunedInputs inputs;
  for (const auto& [name, tensor] : InputFile(file).arrays_for(names)) {
    inputs.shapes[name] = tensor.shape();
    if (is_float(tensor.dtype()) || tensor.size() > tuning::TunedInputs::kMostElements) continue;
    for (int64_t i = 0; i < tensor.size(); ++i) inputs.elements[name].push_back(tensor.integer(i));
  }
  return inputs;
}

}  // namespace

void tune_command(const Request& request) {
  protect_sources(request);
  const Model model = load_model(request);
  const CompileOptions settings = compile_options(request);
  tuning::TuneOptions options{.target = settings.target,
                              .precision = settings.precision,
                              .records = request.records,
                              .budget = request.budget,
                              .time_limit = request.time_limit};
  if (!request.inputs.empty()) options.inputs = {inputs_in(request.inputs, model)};
  const tuning::Report report =
      tuning::tune(model, options,
                   tuning::local_workers(request.own_command, options.target.starts_with("cuda")));
  print_lines(to_string(report));
  print_line("records: {}", Records::locate(request.records).native());
  if (!request.output.empty()) save(compile(model, settings), request.output);
}

void merge_command(const Request& request) {
  const std::filesystem::path file = Records::locate(request.records);
  if (file.empty()) refuse("merging needs a file for its records");
  for (const std::filesystem::path& path : request.sources) {
    const Records source(path, Records::Mode::Read);
    print_line("{}: {} trials merged into {}", path.native(),
               Records(file, Records::Mode::Write).merge(source), file.native());
  }
}

void schedule_command(const Request& request) {
  protect_sources(request);
  const std::string text = schedules_of(load_model(request), compile_options(request));
  if (request.output.empty()) return print_lines(text);
  write_file_atomically(request.output, std::as_bytes(std::span(text)));
}

}  // namespace braze
