#include "runtime/execution/host_program.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "runtime/failure.h"
#include "support/sizes.h"

namespace braze::runtime {

HostProgram::HostProgram(TensorBinding& binding, std::span<void*> table)
    : braze_call{},
      binding_(binding),
      poll_(binding.options()),
      blocks_(table.subspan(binding.port_count())),
      table_(table) {
  // Every run starts with the blocks in the same slots, so that equal runs use equal addresses.
  std::iota(binding.block_slots().begin(), binding.block_slots().end(), 0);
  symbols = binding.symbols().data();
  tensors = table.data();
  size = sizeof(braze_call);
  threads = 1;
  wait = [](braze_call*) {};
  allocate_output = [](braze_call* call, int64_t port, const int64_t* shape) {
    return attempt(call, [&](HostProgram& self) {
      self.binding_.allocate_output(port, shape);
      self.table_[port] = self.output_memory(port);
    });
  };
  reserve_block = [](braze_call* call, int64_t block, int64_t bytes, int64_t kept) {
    return attempt(call, [&](HostProgram& self) {
      self.blocks_[block] =
          self.block_memory(self.binding_.block_slots()[block], std::max<int64_t>(bytes, 0),
                            std::max<int64_t>(kept, 0));
    });
  };
  swap_blocks = [](braze_call* call, int64_t a, int64_t b) {
    HostProgram& self = *static_cast<HostProgram*>(call);
    std::swap(self.blocks_[a], self.blocks_[b]);
    std::swap(self.binding_.block_slots()[a], self.binding_.block_slots()[b]);
  };
  reserve_scratch = [](braze_call* call, int64_t bytes) {
    return attempt(call,
                   [&](HostProgram& self) { self.grow_scratch(std::max<int64_t>(bytes, 0)); });
  };
  read_sizes = [](braze_call* call, const void* source, const int64_t* numbers, int64_t count,
                  const char* origin) {
    return attempt(call, [&](HostProgram& self) {
      self.read(source, {numbers, static_cast<size_t>(count)}, origin);
    });
  };
  may_go_on = [](braze_call* call) {
    return attempt(call, [](HostProgram& self) {
      self.poll_.count(0);
      self.check_faults();
    });
  };
  fail = [](braze_call* call, const char* message) {
    attempt(call, [&](HostProgram& self) {
      self.check_faults();
      runtime::fail(BRAZE_FAULT, message, self.binding_.symbol_values(message));
    });
  };
}

void HostProgram::execute() {
  binding_.descriptor().run(this);
  if (poll_.has_stopped()) runtime::fail(BRAZE_STOPPED, "the run was stopped");
  if (failure_) std::rethrow_exception(failure_);
  check_faults();
}

void HostProgram::read(const void* source, std::span<const int64_t> numbers, const char* origin) {
  // A run that was stopped has skipped the launches that write the sizes.
  if (poll_.has_stopped()) return;
  std::array<int64_t, 64> values = {};
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (i % values.size() == 0) {
      copy_to_host(values.data(), static_cast<const int64_t*>(source) + i,
                   std::min(values.size(), numbers.size() - i) * sizeof(int64_t));
    }
    const int64_t value = values[i % values.size()];
    const braze_symbol& symbol = binding_.descriptor().symbols[numbers[i]];
    const int64_t least = std::max(symbol.min, -kLargestComputedSize);
    const int64_t most = std::min(symbol.max, kLargestComputedSize);
    if (value < least || value > most) {
      runtime::fail(BRAZE_FAULT, origin, ": a size that it takes from a tensor is ", value,
                    ", and must be at ", value < least ? "least " : "most ",
                    value < least ? least : most);
    }
    symbols[numbers[i]] = value;
  }
}

}  // namespace braze::runtime
