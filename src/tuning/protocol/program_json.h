#pragma once

// Programs as JSON, for another process of the same build. The form is not kept between releases.

#include <nlohmann/json_fwd.hpp>

#include "ir/kernel/kernel.h"

namespace braze {

/// Leaves out the elements of constants, and the host's steps.
nlohmann::json encode_program(const Program& program);
/// Throws unless the program was plain: one stretch of launches, with no chains.
Program decode_program(const nlohmann::json& json);
/// The result of `encode_program`, as text.
std::string program_text(const Program& program);

}  // namespace braze
