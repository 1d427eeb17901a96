#pragma once

// The parts of `braze._native`, whose types are in `_native.pyi`. They trade in plain tuples, which
// the Python package turns into its public classes.

#include <nanobind/nanobind.h>

namespace braze::python {

void bind_compiler(nanobind::module_& module);
void bind_device(nanobind::module_& module);
void bind_graph(nanobind::module_& module);
void bind_paddle(nanobind::module_& module);
void bind_region(nanobind::module_& module);
void bind_runtime(nanobind::module_& module);
void bind_saved_model(nanobind::module_& module);
void bind_tuning(nanobind::module_& module);

}  // namespace braze::python
