#pragma once

// What each fuzzer does with one input. Each returns if the input is good and throws Error if it is
// bad. An internal error, or any other exception, is a fault.

#include <string_view>

namespace braze::fuzz {

void read_artifact(std::string_view input);
void read_graph(std::string_view input);
void read_npy(std::string_view input);
void read_onnx(std::string_view input);
/// `input` is the program's JSON, optionally followed by a NUL and the parameters' file.
void read_paddle(std::string_view input);
/// `input` is a file of schedules for the model in `scheduled.braze`.
void read_schedules(std::string_view input);

}  // namespace braze::fuzz
