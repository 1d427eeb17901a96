#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <string>
#include <vector>

#include "bindings.h"
#include "braze/error.h"
#include "cli/cli.h"
#include "ir/undecided.h"
#include "names.h"
#include "support/visible.h"

namespace braze::python {
namespace {

namespace nb = nanobind;

template <typename Thrown>
void translate(const std::exception_ptr& exception, void* type) {
  try {
    std::rethrow_exception(exception);
  } catch (const Thrown& error) {
    PyErr_SetString(static_cast<PyObject*>(type), visible(error.what()).c_str());
  }
}

std::string visible_text(nb::handle text) {
  return visible(text_of(nb::cast<nb::bytes>(text.attr("encode")("utf-8", "surrogateescape"))));
}

/// Implements `Error.__str__`. Errors raised by braze's Python code quote the caller's names too,
/// so they need escaping. Each line is escaped separately, to keep the message's line breaks.
nb::object error_text(nb::handle error) {
  nb::list lines;
  for (const nb::handle line :
       nb::handle(PyExc_Exception).attr("__str__")(error).attr("split")("\n"))
    lines.append(visible_text(line));
  return nb::str("\n").attr("join")(lines);
}

void bind_error(nb::module_& module) {
  PyObject* type = PyErr_NewExceptionWithDoc(
      "braze.Error", "The base of every refusal. Its message names what is wrong, and why.",
      nullptr, nullptr);
  if (type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(type);
  nb::handle(type).attr("__str__") = nb::cpp_function(error_text, nb::is_method());
  nb::register_exception_translator(translate<Error>, type);

  PyObject* undecided = PyErr_NewException("braze._native.Undecided", type, nullptr);
  if (undecided == nullptr) throw nb::python_error();
  module.attr("Undecided") = nb::handle(undecided);
  nb::register_exception_translator(translate<Undecided>, undecided);
}

int run_command(const std::vector<nb::bytes>& words, const std::vector<nb::bytes>& own_command) {
  std::vector<std::string> copies = texts_of(words);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : copies) argv.push_back(word.data());
  argv.push_back(nullptr);
  return run_cli(static_cast<int>(words.size()), argv.data(), texts_of(own_command));
}

}  // namespace
}  // namespace braze::python

NB_MODULE(_native, module) {
  using namespace braze::python;
  // Python does not free what a daemon thread holds at exit, and that is no leak to warn of.
  nanobind::set_leak_warnings(false);
  module.attr("__version__") = BRAZE_VERSION;
  bind_error(module);
  bind_compiler(module);
  bind_device(module);
  bind_graph(module);
  bind_paddle(module);
  bind_region(module);
  bind_runtime(module);
  bind_saved_model(module);
  bind_tuning(module);
  module.def("visible", visible_text);
  module.def("run_cli", run_command);
}
