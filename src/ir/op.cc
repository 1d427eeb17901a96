#include "ir/op.h"

#include "ir/dtype.h"

namespace braze {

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
