#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "braze/compiler.h"
#include "names.h"
#include "records/records.h"
#include "signals.h"
#include "tuning/tune.h"

namespace braze::python {
namespace {

using namespace tuning;

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

/// Borrows `function`, which takes and gives bytes.
Worker worker_of(nb::handle function) {
  return [function](const std::string& question, double time_limit) -> std::optional<std::string> {
    const nb::gil_scoped_acquire locked;
    const nb::object answer = function(bytes_of(question), time_limit);
    if (answer.is_none()) return std::nullopt;
    return text_of(nb::cast<nb::bytes>(answer));
  };
}

nb::tuple describe(const Finding& f) {
  return nb::make_tuple(f.kernel, name_from_text(f.sizes), name_from_text(f.hardware.machine),
                        f.launches, f.before, f.after, f.settings, f.trials, f.failures.size());
}

InputShapes numbers_by_name(const nb::dict& lists) {
  InputShapes numbers;
  for (const auto [name, list] : lists)
    numbers[text_of(nb::cast<nb::bytes>(name))] = nb::cast<std::vector<int64_t>>(list);
  return numbers;
}

/// With no `remote` workers, `command` starts local ones.
nb::tuple tune_model(const Model& model, const CompileOptions& settings, double budget,
                     double time_limit, const std::vector<std::pair<nb::dict, nb::dict>>& inputs,
                     bool pins_sizes, bool is_random, bool shows_progress,
                     const std::vector<nb::bytes>& command, const nb::list& remote) {
  TuneOptions options{.target = settings.target,
                      .precision = settings.precision,
                      .records = settings.records,
                      .budget = budget,
                      .time_limit = time_limit,
                      .pins_sizes = pins_sizes,
                      .strategy = is_random ? Strategy::Random : Strategy::Climb,
                      .shows_progress = shows_progress};
  for (const auto& [shapes, elements] : inputs)
    options.inputs.push_back({numbers_by_name(shapes), numbers_by_name(elements)});
  std::vector<Worker> workers;
  for (const nb::handle function : remote) workers.push_back(worker_of(function));
  if (workers.empty())
    workers = local_workers(texts_of(command), options.target.starts_with("cuda"));

  const Report report = [&] {
    const Interruptible scope;
    return tune(model, options, workers);
  }();
  nb::list findings;
  for (const Finding& finding : report.findings) findings.append(describe(finding));
  return nb::make_tuple(findings, report.measured, name_from_text(to_string(report)));
}

}  // namespace

void bind_tuning(nb::module_& module) {
  module.def("tune", tune_model);
  module.attr("MOST_TUNED_ELEMENTS") = TunedInputs::kMostElements;
  module.def("records_revision", [] {
    const auto records = Records::open_to_read(std::nullopt);
    return records ? records->revision() : "";
  });
  nb::class_<WorkerProcess>(module, "WorkerProcess")
      .def("__init__",
           [](WorkerProcess* self, const std::vector<nb::bytes>& command, std::vector<int> cores,
              int threads) {
             new (self) WorkerProcess(texts_of(command), std::move(cores), threads);
           })
      .def("ask", [](WorkerProcess& self, const nb::bytes& question, double time_limit) {
        std::string text = text_of(question);
        {
          const nb::gil_scoped_release unlocked;
          text = self.ask(text, time_limit);
        }
        return bytes_of(text);
      });
}

}  // namespace braze::python
