#include "ir/op.h"

#include <array>

#include "ir/dtype.h"

namespace braze {

const OpInfo& info(Op op) {
  static constexpr std::array kTable = {
#define BRAZE_OP_ROW(name, text, kind, arity, domain, cost) \
  OpInfo{text, OpKind::kind, arity, Domain::domain, cost},
      BRAZE_OPS(BRAZE_OP_ROW)
#undef BRAZE_OP_ROW
  };
  return kTable[static_cast<size_t>(op)];
}

bool accepts(Op op, DType dtype) {
  switch (info(op).domain) {
    case Domain::Any:
      return true;
    case Domain::Number:
      return dtype != DType::Bool;
    case Domain::Float:
      return is_float(dtype);
    case Domain::Integer:
      return is_integer(dtype);
    case Domain::Bits:
      return !is_float(dtype);
  }
  return false;
}

}  // namespace braze
