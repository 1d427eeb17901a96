#pragma once

// A model's names are any bytes. Python sees those that are not UTF-8 as it does such file names,
// with surrogate escapes.

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

namespace braze::python {

namespace nb = nanobind;

nb::str name_from_text(std::string_view text);

inline std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
std::vector<std::string> texts_of(const std::vector<nb::bytes>& list);

/// Ends in a zero, and is valid as long as `owners` is. `role`, such as "input", is for a refusal.
const char* text_of_name(const char* role, nb::handle name, std::vector<nb::object>& owners);

}  // namespace braze::python
