#include "values/random_graph.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "braze/primitives.h"
#include "frontend/builder.h"
#include "ir/dtype.h"
#include "values/reference.h"

namespace braze::test {
namespace {

constexpr int kRuns = 6;
constexpr int kMaxRank = 5;
constexpr int64_t kMaxElements = 100'000;
/// Sources hold numbers up to this size.
constexpr int kSmall = 6;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

/// A value and, if it is a float, a bound on the size of its elements.
struct Bounded {
  Value value;
  double bound;

  const Value* operator->() const { return &value; }
  [[nodiscard]] Bounded with(const Value& other) const { return {other, bound}; }
};

/// Up to here, a float type holds every whole number.
double exact_limit(DType dtype) { return is_float(dtype) ? 1 / ulp(dtype, 1) * 2 : kUnbounded; }

Shape replaced(Shape shape, int axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

/// Grows a graph by applying random steps to the values so far. The sizes of every run are chosen
/// first, so a step can see whether it suits them all.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed), graph_{{}, std::vector<NamedTensors>(kRuns)} {}

  RandomGraph generate() {
    choose_sizes();
    pool_.push_back(source(any_dtype(), any_shape()));
    std::vector<bool> is_used = {false};
    for (int steps = between(2, 14); steps > 0; --steps) {
      // Mostly the newest value, which makes chains; otherwise any, which makes siblings.
      const int newest = static_cast<int>(pool_.size()) - 1;
      const int chosen = one_in(4) ? between(0, newest) : newest;
      const std::optional<Bounded> result = step(pool_[chosen]);
      if (!result || !is_affordable((*result)->shape())) continue;
      pool_.push_back(*result);
      is_used[chosen] = true;
      is_used.push_back(false);
    }
    for (size_t i = 0; i < pool_.size(); ++i) {
      if (!is_used[i] || one_in(8)) graph_.model.output("y" + std::to_string(i), pool_[i].value);
    }
    return graph_;
  }

 private:
  // Chance. No expression draws twice, since C++ would leave the order to the compiler.

  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int n) { return random_() % n == 0; }
  template <typename T>
  T pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }
  int any_axis(const Bounded& x) { return between(0, x->rank() - 1); }
  DType any_dtype() { return one_in(2) ? DType::F32 : kAllDTypes[random_() % kAllDTypes.size()]; }
  Dim any_dim() {
    return one_in(2) ? pick<Dim>({"A", "B", "C"}) : pick<Dim>({1, 2, 3, 4, 6, 8, 16, 35});
  }

  Shape any_shape() {
    Shape shape(between(1, 4));
    std::ranges::generate(shape, [&] { return any_dim(); });
    return is_affordable(shape) ? shape : any_shape();
  }

  // Sizes.

  void choose_sizes() {
    for (Sizes& sizes : sizes_) {
      for (const char* name : {"A", "B", "C"}) sizes[name] = pick<int>({1, 2, 3, 5, 8, 9, 16, 21});
    }
    const std::vector<std::string> names = {"A", "B", "C"};
    sizes_[0][pick(names)] = 0;
    sizes_[1] = {{"A", 1}, {"B", 1}, {"C", 1}};
    const int long_size = pick<int>({64, 67, 300, 1031, 5003});
    sizes_[2][pick(names)] = long_size;
  }

  [[nodiscard]] double largest(const Dim& dim) const {
    int64_t size = 0;
    for (const Sizes& sizes : sizes_) size = std::max(size, size_at(dim, sizes));
    return static_cast<double>(size);
  }

  [[nodiscard]] bool is_affordable(const Shape& shape) const {
    return shape.size() <= kMaxRank && largest(product(shape)) <= kMaxElements;
  }

  [[nodiscard]] bool broadcasts_to(const Shape& from, const Shape& to) const {
    const auto stretches = [&](const Dim& a, const Dim& b) {
      return std::ranges::all_of(sizes_, [&](const Sizes& sizes) {
        return size_at(a, sizes) == 1 || size_at(a, sizes) == size_at(b, sizes);
      });
    };
    return from.size() <= to.size() &&
           std::equal(from.rbegin(), from.rend(), to.rbegin(), stretches);
  }

  /// A new name for `dim`, which may stand for 1 instead in some runs.
  Dim alias(const Dim& dim, bool may_be_one) {
    const std::string name = "S" + std::to_string(sizes_[0].size());
    for (Sizes& sizes : sizes_) {
      const int64_t size = may_be_one && one_in(2) ? 1 : size_at(dim, sizes);
      sizes[name] = size;
    }
    return Dim::named(name);
  }

  // Operands.

  Tensor small_numbers(DType dtype, const std::vector<int64_t>& shape) {
    const int high = dtype == DType::Bool ? 1 : kSmall;
    return random_integers(dtype, shape, is_float(dtype) || is_signed(dtype) ? -high : 0, high,
                           random_);
  }

  /// A new constant or input.
  Bounded source(DType dtype, Shape shape) {
    const bool is_fixed =
        std::ranges::all_of(shape, [](const Dim& d) { return d.constant().has_value(); });
    if (is_fixed && !pool_.empty() && one_in(2)) {
      return {graph_.model.constant(small_numbers(dtype, shape_at(shape, {}))), kSmall};
    }
    for (Dim& dim : shape) {
      const Atom* atom = as_atom(dim);
      if (!dim.constant() && (atom == nullptr || atom->kind != AtomKind::Symbol))
        dim = alias(dim, false);
    }
    const std::string name = "x" + std::to_string(graph_.runs[0].size());
    for (int run = 0; run < kRuns; ++run) {
      graph_.runs[run][name] = small_numbers(dtype, shape_at(shape, sizes_[run]));
    }
    return {graph_.model.input(name, dtype, shape), kSmall};
  }

  /// Something that broadcasts to `shape`: an earlier value, positions along an axis, or a source.
  Bounded partner(DType dtype, Shape shape) {
    std::vector<Bounded> earlier;
    for (const Bounded& x : pool_) {
      if (broadcasts_to(x->shape(), shape)) earlier.push_back(x);
    }
    if (!earlier.empty() && one_in(2)) return convert(pick(earlier), dtype);
    if (!shape.empty() && one_in(6)) {
      const int axis = between(0, static_cast<int>(shape.size()) - 1);
      const Value positions = Builder::of(graph_.model).iota(shape[axis]);
      return convert(
          {reshape(positions, replaced(Shape(shape.size(), 1), axis, shape[axis])), kUnbounded},
          dtype);
    }
    for (Dim& dim : shape) {
      if (one_in(3)) dim = one_in(3) ? alias(dim, true) : 1;
    }
    if (!shape.empty() && one_in(3)) shape.erase(shape.begin());
    return source(dtype, shape);
  }

  /// `x`, or else a function of it that is within `limit`, which is at least 1.
  Bounded within(const Bounded& x, double limit) {
    if (!is_float(x->dtype()) || x.bound <= limit) return x;
    const double bound = std::floor(std::min<double>(limit, kSmall));
    if (x.bound == kUnbounded || one_in(3))
      return {minimum(maximum(x.value, -bound), bound), bound};
    const double modulus = bound + 1;
    return {cast(cast(x.value, DType::I64) % modulus, x->dtype()), bound};
  }

  Bounded convert(const Bounded& x, DType dtype) {
    if (x->dtype() == dtype) return x;
    if (x->dtype() == DType::Bool || dtype == DType::Bool) return {cast(x.value, dtype), 1};
    if (is_integer(x->dtype())) return {cast(is_float(dtype) ? x.value & 15 : x.value, dtype), 15};
    const Bounded fitted = within(x, is_float(dtype) ? exact_limit(dtype) : 127);
    return fitted.with(cast(is_unsigned(dtype) ? abs(fitted.value) : fitted.value, dtype));
  }

  Bounded as_number(const Bounded& x) {
    return x->dtype() == DType::Bool ? convert(x, DType::F32) : x;
  }

  // Steps. Each gives nothing if it does not suit its operand.

  std::optional<Bounded> step(const Bounded& x) {
    if (x->rank() == 0) return add_axis(x);
    switch (between(0, 21)) {
      case 0:
        return convert(x, any_dtype());
      case 1:
        return unary(x);
      case 2:
        return rounded_math(x);
      case 3:
      case 4:
      case 5:
        return arithmetic(as_number(x));
      case 6:
        return choice(x);
      case 7:
        return integer_op(x);
      case 8:
      case 9:
        return permute(x);
      case 10:
      case 11:
        return regroup(x);
      case 12:
        return add_axis(x);
      case 13:
        return cut(x);
      case 14:
        return join(x);
      case 15:
        return look_up(x);
      case 16:
      case 17:
        return fold(x);
      case 18:
        return normalize(x);
      case 19:
        return accumulate(as_number(x));
      case 20:
        return update(as_number(x));
      default:
        return multiply(as_number(x));
    }
  }

  Bounded unary(const Bounded& x) {
    if (x->dtype() == DType::Bool || (is_integer(x->dtype()) && one_in(3))) return x.with(~x.value);
    if (is_float(x->dtype()) && one_in(2)) {
      return x.with(one_in(2) ? floor(x.value * 0.5) : ceil(x.value / 4));
    }
    return x.with(one_in(2) ? -x.value : abs(x.value));
  }

  /// For whole numbers up to kSmall, none of these comes near enough to a tie for errors to show.
  Bounded rounded_math(const Bounded& operand) {
    const Value x = within(convert(operand, one_in(4) ? DType::F64 : DType::F32), kSmall).value;
    const auto rounded = [](const Value& y) { return Bounded{round(y * 7), 21}; };
    switch (between(0, 8)) {
      case 0:
        return rounded(exp(-abs(x)));
      case 1:
        return rounded(log(x + 7));
      case 2:
        return rounded(tanh(x));
      case 3:
        return rounded(erf(x));
      case 4:
        return rounded(sigmoid(x) * 2);
      case 5:
        return rounded(sin(x));
      case 6:
        return rounded(cos(x));
      case 7:
        return rounded(pow(abs(x), 0.3));
      default:
        return rounded(sqrt(abs(x)));
    }
  }

  Bounded arithmetic(const Bounded& x) {
    const int op = between(0, 2);
    const double limit = op == 2 ? std::sqrt(exact_limit(x->dtype())) : exact_limit(x->dtype()) / 2;
    const Bounded a = within(x, limit);
    const Bounded b = within(partner(x->dtype(), x->shape()), limit);
    if (op == 2) return {a.value * b.value, a.bound * b.bound};
    return {op == 0 ? a.value + b.value : b.value - a.value, a.bound + b.bound};
  }

  Bounded choice(const Bounded& x) {
    const Bounded y = partner(x->dtype(), x->shape());
    const double bound = std::max(x.bound, y.bound);
    switch (between(0, 5)) {
      case 0:
        return {minimum(x.value, y.value), bound};
      case 1:
        return {maximum(y.value, x.value), bound};
      case 2:
        return {equal(x.value, y.value), 1};
      case 3:
        return {less(x.value, y.value), 1};
      case 4:
        return {less_equal(x.value, y.value), 1};
      default:
        return {where(partner(DType::Bool, x->shape()).value, x.value, y.value), bound};
    }
  }

  Bounded integer_op(const Bounded& operand) {
    const Bounded x = is_float(operand->dtype()) ? convert(operand, DType::I32) : operand;
    const Value y = partner(x->dtype(), x->shape()).value;
    switch (between(0, x->dtype() == DType::Bool ? 2 : 6)) {
      case 0:
        return x.with(x.value & y);
      case 1:
        return x.with(x.value | y);
      case 2:
        return x.with(x.value ^ y);
      case 3:
        return x.with(x.value << y);
      case 4:
        return x.with(x.value >> y);
      case 5:
        return x.with(x.value / (y | 1));
      default:
        return x.with(x.value % (y | 1));
    }
  }

  Bounded permute(const Bounded& x) {
    std::vector<int> order(x->rank());
    std::iota(order.begin(), order.end(), 0);
    for (int i = 1; i < x->rank(); ++i) std::swap(order[i], order[between(0, i)]);
    return x.with(transpose(x.value, order));
  }

  /// Merges two axes, or reads them in the other order, or splits one by a factor that it has.
  Bounded regroup(const Bounded& x) {
    Shape shape = x->shape();
    const int axis = any_axis(x);
    const Dim factor = pick<Dim>({2, 3, 4, "A", "B", "C"});
    if (const auto rest = divide_exactly(shape[axis], factor); rest && *rest != 0) {
      shape[axis] = *rest;
      shape.insert(shape.begin() + axis + between(0, 1), factor);
    } else if (axis > 0 && one_in(3)) {
      std::swap(shape[axis - 1], shape[axis]);
    } else if (axis > 0) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else {
      std::erase(shape, Dim(1));
    }
    return x.with(reshape(x.value, shape));
  }

  Bounded add_axis(const Bounded& x) {
    Shape shape = x->shape();
    const int axis = between(0, x->rank());
    shape.insert(shape.begin() + axis, 1);
    return x.with(broadcast_to(reshape(x.value, shape), replaced(shape, axis, usable(any_dim()))));
  }

  /// `dim` in a form that the model can know: a name must be the size of some input.
  Dim usable(const Dim& dim) { return dim.constant() ? dim : source(DType::F32, {dim})->dim(0); }

  Bounded cut(const Bounded& x) {
    const int axis = any_axis(x), skip = between(0, 3), step = between(1, 3);
    const Dim size = x->dim(axis), count = ceil_div(max(size - skip, 0), step);
    switch (between(0, 3)) {
      case 0:
        return x.with(slice(x.value, axis, skip, count, step));
      case 1:
        return x.with(slice(x.value, axis, size - 1 - skip, count, -step));
      case 2:
        return x.with(slice(x.value, axis, size / 2, size - size / 2));
      default:
        return x.with(slice(x.value, axis, 0, min(size, skip + 1)));
    }
  }

  Bounded join(const Bounded& x) {
    const int axis = any_axis(x);
    if (one_in(4)) {
      const Dim size = x->dim(axis), half = size / 2;
      const Bounded back = unary(x.with(slice(x.value, axis, half, size - half)));
      return x.with(concat({back.value, slice(x.value, axis, 0, half)}, axis));
    }
    std::vector<Value> parts = {x.value};
    for (int more = between(1, 2); more > 0; --more) {
      const Bounded part =
          one_in(2) ? unary(x) : source(x->dtype(), replaced(x->shape(), axis, any_dim()));
      parts.insert(one_in(2) ? parts.begin() : parts.end(), part.value);
    }
    return {concat(parts, axis), std::max<double>(x.bound, kSmall)};
  }

  struct Selection {
    std::vector<Subscript> subscripts;
    Shape shape;
    int axis;
  };

  /// Replaces one axis by a list of indices, which may vary along the other axes too.
  std::optional<Selection> select(const Bounded& x) {
    const int axis = any_axis(x);
    const Dim size = x->dim(axis);
    const Shape shape = replaced(x->shape(), axis, one_in(3) ? size : usable(any_dim()));
    const bool indexes_nothing = std::ranges::any_of(sizes_, [&](const Sizes& sizes) {
      return size_at(size, sizes) == 0 && size_at(product(shape), sizes) > 0;
    });
    if (indexes_nothing || !is_affordable(shape)) return std::nullopt;

    const DType dtype = one_in(2) ? DType::I64 : DType::I32;
    const Shape varying = one_in(2) ? shape : replaced(Shape(shape.size(), 1), axis, shape[axis]);
    const Value limit = cast(Builder::of(graph_.model).sizes({max(size, 1)}, {}), dtype);
    std::vector<Subscript> subscripts;
    subscripts.reserve(x->rank());
    for (int other = 0; other < x->rank(); ++other) subscripts.emplace_back(other);
    subscripts[axis] = partner(dtype, varying).value % limit;
    return Selection{subscripts, shape, axis};
  }

  std::optional<Bounded> look_up(const Bounded& x) {
    const auto chosen = select(x);
    return chosen ? std::optional(x.with(gather(x.value, chosen->subscripts, chosen->shape)))
                  : std::nullopt;
  }

  /// Indices repeat, so only updates whose order cannot matter will do.
  std::optional<Bounded> update(const Bounded& x) {
    const auto chosen = select(x);
    if (!chosen) return std::nullopt;
    const auto& [subscripts, shape, axis] = *chosen;
    const auto mode = pick<ScatterMode>({ScatterMode::Replace, ScatterMode::Add, ScatterMode::Max});
    if (mode == ScatterMode::Replace)
      return x.with(scatter(x.value, subscripts, -gather(x.value, subscripts, shape)));
    const double terms = largest(shape[axis]) + 1;
    const double limit = exact_limit(arithmetic_type(x->dtype())) / terms;
    const Bounded start = within(x, limit);
    const Bounded updates = within(source(x->dtype(), shape), limit);
    return rounded_to_dtype({scatter(start.value, subscripts, updates.value, mode),
                             std::max(start.bound, updates.bound) * terms});
  }

  Bounded accumulate(const Bounded& x) {
    const int axis = any_axis(x);
    if (one_in(4)) return {cumulative_prod(within(x, 1).value, axis), 1};
    const double terms = std::max(largest(x->dim(axis)), 1.0);
    const Bounded term = within(x, exact_limit(arithmetic_type(x->dtype())) / terms);
    return rounded_to_dtype({cumulative_sum(term.value, axis), term.bound * terms});
  }

  std::vector<int> some_axes(const Bounded& x) {
    std::vector<int> axes = {one_in(2) ? x->rank() - 1 : any_axis(x)};
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (axis != axes[0] && one_in(4)) axes.push_back(axis);
    }
    return axes;
  }

  /// Halves accumulate in float32, so that is what has to hold the partial sums.
  Bounded sum(const Bounded& x, const std::vector<int>& axes) {
    Dim count = 1;
    for (const int axis : axes) count = count * x->dim(axis);
    const double terms = std::max(largest(count), 1.0);
    const Bounded term = within(x, exact_limit(arithmetic_type(x->dtype())) / terms);
    return rounded_to_dtype({reduce_sum(term.value, axes), term.bound * terms});
  }

  /// A long sum may be too large for a half. Whether a fused kernel rounds it there is open, so it
  /// is clamped to where that cannot show.
  static Bounded rounded_to_dtype(const Bounded& x) {
    const double limit = exact_limit(x->dtype());
    return x.bound <= limit ? x : Bounded{minimum(maximum(x.value, -limit), limit), limit};
  }

  Bounded fold(const Bounded& x) {
    const std::vector<int> axes = some_axes(x);
    // The extreme of no elements is infinite.
    switch (between(0, x->dtype() == DType::Bool ? 1 : 5)) {
      case 0:
        return {reduce_min(x.value, axes), kUnbounded};
      case 1:
        return {reduce_max(x.value, axes), kUnbounded};
      case 2:
        return {reduce_prod(within(x, 1).value, axes), 1};
      default:
        return sum(x, axes);
    }
  }

  /// Feeds reductions back into what they reduced, as softmax and the norms do.
  Bounded normalize(const Bounded& operand) {
    const std::vector<int> axes = some_axes(operand);
    const Bounded x = within(convert(operand, DType::F32), 1000);
    const Bounded centred = {x.value - reduce_max(x.value, axes), 2 * x.bound};
    const Bounded weight = one_in(2) ? Bounded{round(exp(centred.value) * 8), 8} : centred;
    const Bounded total = within(sum(weight, axes), exact_limit(DType::F32) / 2);
    return {weight.value - total.value, weight.bound + total.bound};
  }

  std::optional<Bounded> multiply(const Bounded& x) {
    const Shape shape = x->shape();
    const double depth = std::max(largest(shape.back()), 1.0);
    const double limit = std::sqrt(exact_limit(arithmetic_type(x->dtype())) / depth);
    const Bounded a = within(x, limit);
    std::optional<Bounded> b;
    if (x->rank() >= 2 && one_in(3)) {
      std::vector<int> order(x->rank());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order.back(), order.end()[-2]);
      b = a.with(transpose(a.value, order));
    } else {
      Shape right(shape.begin(), shape.begin() + between(0, x->rank() - 1));
      right.insert(right.end(), {shape.back(), any_dim()});
      if (!is_affordable(right)) return std::nullopt;
      b = source(x->dtype(), right);
    }
    return rounded_to_dtype({dot(a.value, b->value), a.bound * b->bound * depth});
  }

  Random random_;
  RandomGraph graph_;
  std::array<Sizes, kRuns> sizes_;
  std::vector<Bounded> pool_;
};

}  // namespace

RandomGraph random_graph(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace braze::test
