// A least-significant-digit radix sort. It is stable, has no branch on the data, and takes a few
// cycles for each byte of a key, however long the row is.

#include "lowering/radix_sort.h"

#include <array>

namespace braze {
namespace {

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;
/// Any vector width is legal, and a narrower machine runs a vector in pieces.
constexpr int kLanes = 16;

/// An element of `buffer` at `start` plus the integer `place`, which is below `limit`.
Expr load_at(BufferId buffer, DType dtype, const Index& start, const Expr& place,
             const Index& limit) {
  return Expr({.kind = ExprKind::Load,
               .dtype = dtype,
               .operands = {cast(place, DType::I64)},
               .number = buffer,
               .indices = {start + gathered(0, limit)}});
}

Store store_at(BufferId buffer, const Index& start, const Expr& place, const Index& limit,
               const Expr& value, Op combiner = kReplace) {
  return {buffer, start,
          Expr({.kind = ExprKind::Update,
                .dtype = value->dtype,
                .op = combiner,
                .operands = {value, cast(place, DType::I64)},
                .indices = {gathered(1, limit)}})};
}

}  // namespace

Block radix_sort(const Index& along, const Expr& key, const std::function<Store(Expr)>& store_place,
                 std::vector<Buffer>& buffers) {
  constexpr DType kCount = DType::U32;
  const Index& length = extent_of(along);
  const int passes = size_of(key->dtype);
  Block block;
  const auto local = [&](const char* name, DType dtype, const Index& size) {
    const auto buffer = static_cast<BufferId>(buffers.size());
    buffers.push_back({fmt::format("{}{}", name, buffer), dtype, Storage::Local});
    block.emplace_back(Allocate{buffer, size});
    return buffer;
  };
  // Each pass moves the keys and their places from one copy to the other.
  const std::array keys = {local("keys", key->dtype, length), local("keys", key->dtype, length)};
  const std::array places = {local("places", kCount, length), local("places", kCount, length)};
  // For each pass and digit: how many keys have it, and then where the next of them goes.
  const BufferId counts = local("counts", kCount, passes * kDigits);
  const BufferId next = local("next", kCount, passes * kDigits);
  const BufferId totals = local("totals", kCount, passes);
  const Expr zero = integer_literal(kCount, 0);
  const Expr one = integer_literal(kCount, 1);
  const auto key_in = [&](int pass) { return load(keys[pass % 2], key->dtype, {along}); };
  const auto digit_of = [&](const Expr& x, int pass) {
    return (x >> pass * kDigitBits) & (kDigits - 1);
  };

  const Expr position({.kind = ExprKind::Position, .dtype = DType::I64, .indices = {along}});
  block.emplace_back(
      Loop{along,
           {Store{keys[0], along, key}, Store{places[0], along, cast(position, kCount)}},
           {kLanes}});
  const Index counter = variable("$counter", passes * kDigits);
  block.emplace_back(Loop{counter, {Store{counts, counter, zero}}, {kLanes}});

  const Index digit = variable("$digit", kDigits);
  Loop counting{along, {}};
  Loop summing{digit, {}};
  for (int pass = 0; pass < passes; ++pass) {
    const Index start = pass * kDigits;
    block.emplace_back(Store{totals, pass, zero});
    counting.body.emplace_back(
        store_at(counts, start, digit_of(key_in(0), pass), kDigits, one, Op::Add));
    summing.body.emplace_back(Store{next, start + digit, load(totals, kCount, {pass})});
    summing.body.emplace_back(Store{totals, pass, load(counts, kCount, {start + digit}), Op::Add});
  }
  block.insert(block.end(), {std::move(counting), std::move(summing)});

  for (int pass = 0; pass < passes; ++pass) {
    const Expr own = digit_of(key_in(pass), pass);
    const Expr to = load_at(next, kCount, pass * kDigits, own, kDigits);
    Loop moving{
        along,
        {store_at(places[1 - pass % 2], 0, to, length, load(places[pass % 2], kCount, {along}))}};
    if (pass + 1 < passes)
      moving.body.emplace_back(store_at(keys[1 - pass % 2], 0, to, length, key_in(pass)));
    moving.body.emplace_back(store_at(next, pass * kDigits, own, kDigits, to + 1));
    block.emplace_back(std::move(moving));
  }
  block.emplace_back(
      Loop{along, {store_place(cast(load(places[0], kCount, {along}), key->dtype))}, {kLanes}});
  return block;
}

}  // namespace braze
