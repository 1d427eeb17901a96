#pragma once

#include <string>

#include "ir/kernel/kernel.h"

namespace braze {

/// The program as JSON, without the elements of constants or the host's steps. The form is not kept
/// between releases.
std::string program_text(const Program& program);

}  // namespace braze
