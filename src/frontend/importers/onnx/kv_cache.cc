#include "frontend/importers/onnx/kv_cache.h"

#include "frontend/builder/builder.h"
#include "frontend/ops/indexing.h"
#include "frontend/ops/movement.h"
#include "frontend/ops/positions.h"
#include "ir/diagnostics.h"

namespace braze::onnx {
namespace {

constexpr int kRows = 2;

/// The least and the most of the sequences' `counts`, which are not negative.
struct Spread {
  explicit Spread(const Value& counts) {
    const Value greatest = maximum(reduce_max(counts, {0}), 0);
    const bool is_single = counts.dim(0) == 1;
    const std::vector<Index> sizes = sizes_of(
        is_single ? greatest : concat({minimum(reduce_min(counts, {0}), greatest), greatest}, 0));
    least = sizes.front();
    most = sizes.back();
  }

  Index least;
  Index most;
};

/// The numbers from 0 up to `count`, along the axis of rows.
Value row_numbers(const Value& like, const Index& count) {
  return reshape(Builder::of(like).iota(count), {1, 1, count, 1});
}

/// The numbers from `first` up to `end`, along the scores' axis of keys.
Value key_numbers(const Value& like, const Index& first, const Index& end) {
  return Builder::of(like).iota(end - first) + size_scalar(like, first);
}

/// `shape` with as many rows as `rows` has.
Shape with_rows(Shape shape, const Value& rows) {
  shape[kRows] = rows.dim(kRows);
  return shape;
}

Value put_rows(const Value& cache, const Value& rows, const Value& updates) {
  return scatter(cache, along_axis(cache, from_front_only(rows), kRows),
                 broadcast_to(updates, with_rows(cache.shape(), rows)));
}

void require(const Value& like, const Index& slack, const std::string& what) {
  if (!Builder::of(like).facts().assume(slack, what)) refuse("it needs {}", what);
}

Index first_seen_row(const Spread& cached, const DecodingStep& step) {
  return step.window ? max(cached.least - *step.window + 1, 0) : 0;
}

/// The keys that a query of any sequence may see, if `cached` rows come before the step's own. This
/// follows from sizes alone, so a kernel can skip the blocks of keys outside it.
Value band(const Value& rows, const Spread& cached, const DecodingStep& step) {
  const Value query = row_numbers(rows, step.queries);
  Value is_past = less_equal(rows, query + size_scalar(rows, cached.most));
  if (!step.window) return is_past;
  return is_past & less(query + size_scalar(rows, cached.least - *step.window), rows);
}

/// The keys that each query sees, given each key's place among its sequence's tokens.
Value visible(const Value& tokens, const DecodingStep& step) {
  // Lengths are int32 in a model, and so narrow a comparison fills a vector.
  const auto narrow = [](const Value& x) { return cast(x, DType::I32); };
  if (!step.is_causal) return less(narrow(tokens), narrow(step.after));
  const Value age =
      narrow(step.before) + narrow(row_numbers(tokens, step.queries)) - narrow(tokens);
  return step.window ? less(cast(age, DType::U32), *step.window) : less_equal(0, age);
}

/// How many of a sequence's `tokens` a sliding cache of `rows` holds.
Value resident(const Value& tokens, const Index& rows, int64_t window) {
  const Value capacity = size_scalar(tokens, rows);
  const Value dropped = size_scalar(tokens, rows - window + 1);
  return tokens - (maximum(tokens - capacity, 0) + dropped - 1) / dropped * dropped;
}

}  // namespace

CacheUpdate append_to_cache(const KeysAndValues& past, const KeysAndValues& fresh,
                            const DecodingStep& step, const Index& least_rows) {
  const Value& like = step.before;
  const Spread cached(step.before);
  const Index rows = past[0].dim(kRows);
  const Index growth = max(least_rows - rows, 0);
  const Index end = cached.most + step.queries;
  require(like, step.queries - 1, "at least one token");
  require(like, rows - cached.most, "its past to hold the tokens that seqlens_k counts");
  require(like, rows + growth - end, "room in its cache for the tokens that seqlens_k counts");

  KeysAndValues present = {pad(past[0], kRows, 0, growth), pad(past[1], kRows, 0, growth)};
  if (const Index gap = cached.most - cached.least; gap != 0) {
    // A shorter sequence's spare rows are read too. Their weights are 0, but a NaN would spread.
    const Value spare = step.before + size_scalar(like, step.queries) + row_numbers(like, gap);
    present[1] = put_rows(present[1],
                          where(less(spare, size_scalar(like, end)), spare,
                                step.before + size_scalar(like, step.queries - 1)),
                          filled(present[1], {}, 0));
  }
  const Value places = step.before + row_numbers(like, fresh[0].dim(kRows));
  for (const int i : {0, 1}) present[i] = put_rows(present[i], places, fresh[i]);

  const Index first = first_seen_row(cached, step);
  const Value keys = key_numbers(like, first, end);
  const auto seen = [&](const Value& cache) { return slice(cache, kRows, first, end - first); };
  std::vector<Value> masks;
  if (!step.is_causal || cached.least != cached.most) masks.push_back(visible(keys, step));
  if (step.is_causal) masks.push_back(band(keys, cached, step));
  return {present, {seen(present[0]), seen(present[1])}, masks, first};
}

CacheUpdate slide_cache(const KeysAndValues& past, const KeysAndValues& fresh,
                        const DecodingStep& step) {
  const Value& like = step.before;
  const Index rows = past[0].dim(kRows);
  require(like, rows - step.window.value(), "a cache at least as long as local_window_size");
  const Value held = resident(step.before, rows, *step.window);
  const Value kept = resident(step.after, rows, *step.window);
  const Spread cached(held);
  const Value oldest = step.before - held;
  const Value seam = size_scalar(like, cached.most);

  // The step may drop rows that its first queries see, so it reads the old rows and then its own.
  const Index first = first_seen_row(cached, step);
  const auto joined = [&](int i, const Index& from) {
    const Value old = slice(past[i], kRows, from, cached.most - from);
    const Value is_held = less(row_numbers(like, old.dim(kRows)) + size_scalar(like, from), held);
    return concat({i == 0 ? old : where(is_held, old, 0), fresh[i]}, kRows);
  };
  const Value keys = key_numbers(like, first, cached.most + step.queries);
  const Value tokens = where(less(keys, seam), where(less(keys, held), oldest + keys, INT32_MAX),
                             step.before + keys - seam);
  const KeysAndValues seen = {joined(0, first), joined(1, first)};

  // Only the new rows change, unless some are dropped. They are written from the last one back.
  const Value shift = step.after - kept - oldest;
  const Index changed = Spread(kept - where(equal(shift, 0), held, 0)).most;
  const Value places = maximum(kept - 1 - row_numbers(like, changed), 0);
  const Value sources = places + shift + where(less(places + shift, held), 0, seam - held);
  const auto updated = [&](int i) {
    const Value all = joined(i, 0);
    return put_rows(past[i], places,
                    gather(all, along_axis(all, from_front_only(sources), kRows),
                           with_rows(all.shape(), places)));
  };
  return {{updated(0), updated(1)}, seen, {visible(tokens, step), band(keys, cached, step)}, first};
}

}  // namespace braze::onnx
