#pragma once

#include <map>
#include <string>

#include "braze/model.h"
#include "braze/precision.h"

namespace braze::test {

/// The files that compiling a model writes to `BRAZE_DUMP`.
class Dump {
 public:
  Dump(const Model& model, const std::string& target, Precision precision = Precision::Exact);

  /// The text of the last file whose name ends in `ending`. Throws if there is none.
  [[nodiscard]] const std::string& operator[](const std::string& ending) const;

 private:
  std::map<std::string, std::string> files_;
};

}  // namespace braze::test
