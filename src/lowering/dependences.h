#pragma once

#include <map>

#include "ir/loops/module.h"

namespace braze {

/// Sets `PlacedLaunch::after` for the launches of `stretch`. A launch waits for those that write
/// memory which it uses, or read memory which it writes. `temporaries` has the address of each
/// temporary, and two of those either are equal or do not overlap.
void order_launches(const Program& program, const host::Launches& stretch,
                    const std::map<TensorId, Address>& temporaries, Module& module);

}  // namespace braze
