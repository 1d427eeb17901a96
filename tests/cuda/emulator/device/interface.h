#pragma once

// What passes between the emulator and a module that it compiled for the host.

namespace braze::emulator {

struct Parameter {
  unsigned size;
  unsigned alignment;
  bool is_pointer;
};

struct KernelEntry {
  const char* name;
  unsigned max_threads;
  unsigned parameter_count;
  const Parameter* parameters;
  /// Runs one thread, given the address of each argument.
  void (*call)(void* const* arguments);
};

/// A module exports one, as `emulated_module`.
struct ModuleEntry {
  /// An array that ends with an entry whose name is null.
  const KernelEntry* kernels;
  /// The shared arrays of all the module's kernels lie in this range.
  char *shared_begin, *shared_end;
};

struct Coordinates {
  unsigned x, y, z;
};

}  // namespace braze::emulator

#pragma GCC visibility push(default)
extern "C" {

unsigned emulated_thread_index();
unsigned emulated_block_index();
unsigned emulated_block_size();
unsigned emulated_grid_size();

// The plug-in sets each `line` to the line of the call in the kernel, for error messages.
void emulated_barrier(int line = 0);
unsigned long long emulated_shuffle_xor(unsigned mask, unsigned long long bits, int distance,
                                        int line = 0);
unsigned long long emulated_compare_and_swap(unsigned long long* address,
                                             unsigned long long expected, unsigned long long value,
                                             int line = 0);

void emulated_start_copy(void* to, const void* from, bool exists, int line = 0);
void emulated_load_lines(const void* address, bool transposes, unsigned* registers, int line = 0);
/// `operands` has four registers of the left matrix and two of the right.
void emulated_multiply(const char* name, void* sums, const unsigned* operands, int line = 0);

char* emulated_dynamic_shared();
void emulated_commit_copies();
void emulated_await_copies(int pending);

float emulated_from_float16(unsigned short bits);
unsigned short emulated_to_float16(float value);
}
#pragma GCC visibility pop
