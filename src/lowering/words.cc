#include "lowering/words.h"

namespace braze {
namespace {

class WordMaker {
 public:
  WordMaker(int group, const Index& axis, const Index& step, std::span<const Buffer> buffers)
      : group_(group), axis_(axis), first_(step * group), buffers_(buffers) {}

  [[nodiscard]] Expr word_of(const Expr& element) const {
    const auto whole = extent_of(axis_) % group_ == 0 ? at_once(element) : std::nullopt;
    return whole ? *whole : by_elements(element);
  }

 private:
  /// The word, if one load and arithmetic on all of its bytes together can give it.
  [[nodiscard]] std::optional<Expr> at_once(const Expr& e) const {
    if (e->kind == ExprKind::Load) return loaded(e);
    if (!is_nibble(e)) return std::nullopt;
    if (e.is(Op::Cast)) return at_once(e[0]);
    const bool shifts = e[0].is(Op::Shr) && !mentions(e[0][1], axis_) && is_unsigned(e->dtype);
    const auto bytes = at_once(shifts ? e[0][0] : e[0]);
    if (!bytes) return std::nullopt;
    const Expr ones = integer_literal((*bytes)->dtype, 0x01010101);
    if (!shifts) return *bytes & ones * e[1]->number;
    // The shift brings in bits of the next byte, which the mask must leave out.
    const Expr own_bits = (integer_literal(e->dtype, 0xFF) >> e[0][1]) & e[1];
    return *bytes >> cast(e[0][1], ones->dtype) & ones * cast(own_bits, ones->dtype);
  }

  [[nodiscard]] std::optional<Expr> loaded(const Expr& e) const {
    if (buffers_[e->number].storage == Storage::Local || !e->operands.empty() ||
        !e->guard.empty() || coefficient_of(e->indices[0], axis_) != Index(1))
      return std::nullopt;
    const Index offset = substitute(e->indices[0], {{name_of(axis_), first_}});
    if (offset % group_ != 0) return std::nullopt;
    return load(static_cast<BufferId>(e->number), word_type(e->dtype, group_), {offset / group_});
  }

  [[nodiscard]] Expr by_elements(const Expr& element) const {
    const int bits = 8 * size_of(element->dtype);
    const DType type = word_type(element->dtype, group_);
    Expr word;
    for (int i = 0; i < group_; ++i) {
      const Expr part = cast(bitcast(at(element, i), bits == 8 ? DType::U8 : DType::U16), type);
      const Expr padded = select(holds(exists(i)), part, 0);
      word = i == 0 ? padded : word | padded << i * bits;
    }
    return word;
  }

  [[nodiscard]] Guard exists(int i) const {
    return i == 0 || extent_of(axis_) % group_ == 0 ? Guard()
                                                    : Guard{extent_of(axis_) - 1 - first_ - i};
  }

  /// Past the end, this is the last element again, so that nothing is read out of bounds.
  [[nodiscard]] Expr at(const Expr& element, int i) const {
    const Index place = exists(i).empty() ? first_ + i : min(first_ + i, extent_of(axis_) - 1);
    return substituter({{name_of(axis_), place}})(element);
  }

  int group_;
  const Index& axis_;
  Index first_;
  std::span<const Buffer> buffers_;
};

}  // namespace

Expr multiply_words(const DotInstruction& instruction, const Expr& term, const Index& axis,
                    const Index& step, std::span<const Buffer> buffers) {
  const WordMaker maker(instruction.group, axis, step, buffers);
  return dot_of_words(instruction, maker.word_of(term[0][0]), maker.word_of(term[1][0]));
}

}  // namespace braze
