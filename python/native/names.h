#pragma once

// Converts a model's names, which may be any bytes, to and from Python strings. Bytes that are not
// UTF-8 become surrogate escapes, as they do in Python's file names.

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <vector>

namespace braze::python {

namespace nb = nanobind;

nb::str name_from_text(std::string_view text);

inline std::string text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
std::vector<std::string> texts_of(const std::vector<nb::bytes>& list);

/// The bytes of `name` as a C string, valid as long as `owners` is. `role`, such as "input", is
/// used in error messages.
const char* text_of_name(const char* role, nb::handle name, std::vector<nb::object>& owners);

}  // namespace braze::python
