#include "names.h"

#include <cstring>

#include "ir/diagnostics.h"

namespace braze::python {

nb::str name_from_text(std::string_view text) {
  PyObject* name =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (name == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(name);
}

std::vector<std::string> texts_of(const std::vector<nb::bytes>& list) {
  std::vector<std::string> texts;
  texts.reserve(list.size());
  for (const nb::bytes& bytes : list) texts.push_back(text_of(bytes));
  return texts;
}

const char* text_of_name(const char* role, nb::handle name, std::vector<nb::object>& owners) {
  if (!PyUnicode_Check(name.ptr())) {
    refuse("expected an {}'s name to be a str, got {}", role, nb::inst_name(name).c_str());
  }
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(name.ptr(), &size);
  if (text != nullptr) {
    owners.push_back(nb::borrow(name));
  } else {
    PyErr_Clear();
    const auto bytes = nb::borrow<nb::bytes>(name.attr("encode")("utf-8", "surrogateescape"));
    owners.push_back(bytes);
    text = bytes.c_str();
    size = static_cast<Py_ssize_t>(bytes.size());
  }
  // The runtime would see only the part before the NUL, which may be another tensor's name.
  if (std::memchr(text, '\0', size) != nullptr) {
    refuse("unknown {} {}: a name cannot hold a NUL character", role, nb::repr(name).c_str());
  }
  return text;
}

}  // namespace braze::python
