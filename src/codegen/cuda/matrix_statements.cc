#include "codegen/cuda/matrix_statements.h"

#include <fmt/ranges.h>

namespace braze {
namespace {

/// The fragment's elements, with one string for each register.
std::vector<std::string> registers_of(CudaWriter& w, const Function& function,
                                      const Fragment& fragment) {
  const Buffer& buffer = function.buffers[fragment.buffer];
  const size_t run = 4 / size_of(buffer.dtype);
  std::vector<std::string> registers(fragment.offsets.size() / run);
  for (size_t i = 0; i < fragment.offsets.size(); ++i) {
    registers[i / run] += fmt::format("{}{}[{}]", i % run == 0 ? "" : ", ", buffer.name,
                                      bare(w.index(fragment.offsets[i])));
  }
  return registers;
}

}  // namespace

void write_statement(CudaWriter& w, const Function& function, const MultiplyFragments& product) {
  const MatrixInstruction& instruction = *product.instruction;
  const std::vector<std::string> sums = registers_of(w, function, product.sum);
  std::vector<std::string> operands;
  for (const Fragment* fragment : {&product.left, &product.right}) {
    for (const std::string& elements : registers_of(w, function, *fragment))
      operands.push_back(w.name("u32", fmt::format("pack({})", elements)));
  }
  w.line(R"(MULTIPLY_FRAGMENTS("{}", "+{}", {}, {});)", instruction.name,
         is_float(instruction.sum) ? 'f' : 'r', fmt::join(sums, ", "), fmt::join(operands, ", "));
}

void write_statement(CudaWriter& w, const Function& function, const LoadFragment& lines) {
  const std::vector<std::string> registers = registers_of(w, function, lines.into);
  const std::string loaded =
      w.name("auto", fmt::format("load_lines<{}>({} + {})", lines.is_transposed,
                                 function.buffers[lines.buffer].name, w.index(lines.offset)));
  for (size_t i = 0; i < registers.size(); ++i)
    w.line("unpack({}.part[{}], {});", loaded, i, registers[i]);
}

}  // namespace braze
