#include "control.h"

#include "machine.h"

using namespace braze::emulator;

void braze_emulator_reset() {
  const std::scoped_lock lock(machine().mutex);
  for (auto& [card, context] : machine().contexts) context.recover();
  machine().settings = {};
  machine().counts = {};
}

braze_emulator_counts braze_emulator_get_counts() {
  const std::scoped_lock lock(machine().mutex);
  braze_emulator_counts counts = machine().counts;
  counts.live_resources = machine().memory.allocation_count() + HandleCount::live;
  counts.live_bytes = machine().memory.allocated_bytes();
  return counts;
}

const char* braze_emulator_last_failure() { return last_failure().message.c_str(); }

void braze_emulator_set_cards(int count) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings.cards = count;
}

void braze_emulator_set_architecture(int architecture) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings.architecture = architecture;
}

void braze_emulator_set_memory_limit(int64_t bytes) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings.memory_limit = bytes;
}

void braze_emulator_decline_products(int declines) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings.declines_products = declines != 0;
}

void braze_emulator_edit_source(const char* text, const char* replacement) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings.edited_text = text;
  machine().settings.replacement = replacement;
}

void braze_emulator_fail_call(int64_t n, int code) {
  const std::scoped_lock lock(machine().mutex);
  machine().settings.failing_call = machine().counts.calls + n;
  machine().settings.failing_code = static_cast<CUresult>(code);
}
