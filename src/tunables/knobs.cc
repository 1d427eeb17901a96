#include "tunables/knobs.h"

namespace braze {

std::string knob_name(std::string_view kind, const Shape& sizes) {
  std::string name(kind);
  for (const Dim& size : sizes) {
    name += &size == sizes.data() ? '.' : 'x';
    name += size.constant() ? to_string(size) : "n";
  }
  return name;
}

}  // namespace braze
