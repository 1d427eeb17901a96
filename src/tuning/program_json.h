#pragma once

// Programs as JSON, for another process of the same build. The form is not kept between releases.

#include <nlohmann/json_fwd.hpp>

#include "ir/kernel/kernel.h"

namespace braze {

/// All but the elements of constants. The program has no loop.
nlohmann::json encode_program(const Program& program);
Program decode_program(const nlohmann::json& json);
/// `encode_program`, written out.
std::string program_text(const Program& program);

}  // namespace braze
