#include "values/random_graph.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "frontend/builder/private_primitives.h"
#include "frontend/ops/control_flow.h"
#include "frontend/ops/convolution.h"
#include "frontend/ops/positions.h"
#include "frontend/ops/rounding.h"
#include "frontend/ops/selection.h"
#include "frontend/ops/windows.h"
#include "frontend/passes/passes.h"
#include "values/random_operands.h"
#include "values/recurrence.h"

namespace braze::test {
namespace {

/// The most steps that a recurrence may take.
constexpr int kMaxSteps = 67;
constexpr int kDeepest = 2;
/// The most keys in an attention. A mean of so few whole numbers is either whole, or over 1/512
/// away from a whole number, so its floor is safe from rounding errors.
constexpr int kMaxKeys = 300;

/// Grows a graph by applying random steps to the values so far.
class Generator : RandomOperands {
 public:
  explicit Generator(uint64_t seed) : RandomOperands(seed) {}

  Trial generate() {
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
      if (!is_used[i] || one_in(8)) model_.output("y" + std::to_string(i), pool_[i].value);
    }
    Trial trial = {remove_dead_code(infer_shapes(Builder::of(model_))), runs_};
    if (one_in(2)) trial.knobs = random_();
    trial.threads = pick<int>({1, 2, 3, 7});
    return trial;
  }

 private:
  // Steps. Each gives nothing if it does not suit its operand.

  std::optional<Bounded> step(const Bounded& x) {
    if (x->rank() == 0) return add_axis(x);
    switch (between(0, 36)) {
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
        return one_in(3) ? sort(x) : accumulate(as_number(x));
      case 20:
        return update(as_number(x));
      case 21:
        return windows(x);
      case 22:
      case 23:
        return views(x);
      case 24:
        return divide(as_number(x));
      case 25:
        return one_in(2) ? scramble(x) : loop(x);
      case 26:
        return attend(x);
      case 27:
        return convolve(as_number(x));
      case 28:
        return convolve(centred_bytes(x, {}), true);
      case 29:
      case 30:
        return multiply_bytes(x);
      case 31:
        return branch(x);
      case 32:
        return iterate(x);
      case 33:
        return filter(x);
      case 34:
        return update_state(as_number(x));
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

  /// A math function of `operand`, scaled and rounded to a whole number. For whole numbers up to
  /// kSmall, no result is near enough to a tie for an error in the function to show.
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
    switch (between(0, x->dtype() == DType::Bool ? 2 : 7)) {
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
      case 6:
        return x.with(pow(x.value, y));
      default:
        return x.with(x.value % (y | 1));
    }
  }

  /// Divides by an odd number up to 7, so that no quotient is near a tie.
  Bounded divide(const Bounded& operand) {
    const Bounded x = within(operand, 30);
    const Value odd = cast((partner(DType::I32, x->shape()).value & 7) | 1, x->dtype());
    if (one_in(2)) return x.with(x.value % odd);
    const Value quotient = one_in(3) ? x.value / 3 : x.value / odd;
    return x.with(is_float(x->dtype()) ? round(quotient) : quotient);
  }

  /// Random bits made from `x`, so that integers use their whole width.
  Bounded scramble(const Bounded& x) {
    const Value counter = convert(x, DType::U64).value;
    const Value bits = random_bits(counter, partner(DType::U64, x->shape()).value);
    return convert({bits, kUnbounded}, any_dtype());
  }

  Bounded permute(const Bounded& x) {
    std::vector<int> order = axis_range(0, x->rank());
    for (int i = 1; i < x->rank(); ++i) std::swap(order[i], order[between(0, i)]);
    return x.with(transpose(x.value, order));
  }

  /// Merges two axes, or reads them in the other order, or splits one by a factor that it has.
  Bounded regroup(const Bounded& x) {
    Shape shape = x->shape();
    const int axis = any_axis(x);
    const Dim factor = one_in(2) ? pick(symbols_) : Dim(between(2, 4));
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

  /// Sliding windows along one axis, as a convolution reads, or its two halves side by side.
  Bounded windows(const Bounded& x) {
    std::vector<ViewAxis> axes;
    axes.reserve(x->rank() + 1);
    for (int axis = 0; axis < x->rank(); ++axis) axes.push_back({x->dim(axis), axis, 1});
    const int axis = any_axis(x), taps = between(1, 4), gap = between(0, 2), step = between(1, 3);
    const Dim size = x->dim(axis);
    ViewAxis window = {taps, axis, gap};
    axes[axis] = {ceil_div(max(size - (taps - 1) * gap, 0), step), axis, step};
    if (one_in(4)) {
      window = {2, axis, size / 2};
      axes[axis] = {size / 2, axis, 1};
    }
    axes.insert(axes.begin() + between(0, x->rank()), window);
    return x.with(strided(x.value, axes));
  }

  Bounded view(const Bounded& x) {
    switch (x->rank() == 0 ? 0 : between(0, 7)) {
      case 0:
        return add_axis(x);
      case 1:
        return windows(x);
      case 2:
      case 3:
        return permute(x);
      case 4:
        return cut(x);
      default:
        return regroup(x);
    }
  }

  Bounded views(Bounded x) {
    for (int more = between(2, 5); more > 0; --more) {
      if (const Bounded next = view(x); is_affordable(next->shape())) x = next;
    }
    return x;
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
    /// The most positions that can select one element.
    double repeats;
  };

  /// Indices into an axis of `size` that broadcast to `shape`, and vary at least along `axis`.
  Value indices(const Dim& size, const Shape& shape, int axis) {
    const DType dtype = one_in(2) ? DType::I64 : DType::I32;
    const Shape varying = one_in(2) ? shape : replaced(Shape(shape.size(), 1), axis, shape[axis]);
    const Value limit = cast(Builder::of(model_).sizes({max(size, 1)}, {}), dtype);
    Value index = partner(dtype, varying).value % limit;
    if (!one_in(4)) return index;
    return cast(abs(index) & 127, pick<DType>({DType::I8, DType::U8, DType::I16, DType::U64}));
  }

  /// Replaces one axis, and sometimes a second, by a list of indices. The others may be cut short,
  /// change places, or be walked together.
  std::optional<Selection> select(const Bounded& x) {
    const int axis = any_axis(x), second = one_in(4) ? any_axis(x) : axis;
    Shape shape = replaced(x->shape(), axis, one_in(3) ? x->dim(axis) : usable(any_dim()));
    std::vector<int> places = axis_range(0, x->rank());
    const int a = any_axis(x), b = any_axis(x);
    switch (between(0, 6)) {
      case 0:
        shape[a] = min(shape[a], 3);
        break;
      case 1:
        std::swap(places[a], places[b]);
        std::swap(shape[a], shape[b]);
        break;
      case 2:
        places[a] = b;
        shape[b] = min(shape[b], x->dim(a));
        break;
      default:
        break;
    }
    const bool indexes_nothing = std::ranges::any_of(sizes_, [&](const Sizes& sizes) {
      return size_at(x->dim(axis) * x->dim(second), sizes) == 0 &&
             size_at(product(shape), sizes) > 0;
    });
    if (indexes_nothing || !is_affordable(shape)) return std::nullopt;

    std::vector<Subscript> subscripts;
    Shape free = shape;
    for (int other = 0; other < x->rank(); ++other) {
      if (other == axis || other == second) {
        subscripts.emplace_back(indices(x->dim(other), shape, places[axis]));
      } else {
        subscripts.emplace_back(places[other]);
        free[places[other]] = 1;
      }
    }
    return Selection{subscripts, shape, largest(product(free))};
  }

  std::optional<Bounded> look_up(const Bounded& x) {
    const auto chosen = select(x);
    return chosen ? std::optional(x.with(gather(x.value, chosen->subscripts, chosen->shape)))
                  : std::nullopt;
  }

  /// A scatter into `x`. Indices repeat, so it uses only updates whose order cannot matter.
  std::optional<Bounded> update(const Bounded& x) {
    const auto chosen = select(x);
    if (!chosen) return std::nullopt;
    const auto& [subscripts, shape, repeats] = *chosen;
    const auto mode = static_cast<ScatterMode>(between(0, static_cast<int>(ScatterMode::Max)));
    if (mode == ScatterMode::Replace)
      return x.with(scatter(x.value, subscripts, -gather(x.value, subscripts, shape)));
    if (mode == ScatterMode::Multiply) {
      // Infinity times 0 is NaN, whose cast to an integer is unspecified.
      const Bounded finite = x.bound == kUnbounded ? within(x, kSmall) : x;
      const Value factors = within(source(x->dtype(), shape), 1).value;
      return finite.with(scatter(finite.value, subscripts, factors, mode));
    }
    const double terms = repeats + 1;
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

  std::optional<Bounded> sort(const Bounded& x) {
    // A GPU compares every pair.
    if (x->rank() == 0 || largest(x->dim(-1)) > kMaxKeys) return std::nullopt;
    const Value keys = cast(convert(x, DType::I32).value, DType::U32);
    return Bounded{cast(sorted_places(keys), DType::I32), largest(x->dim(-1))};
  }

  /// A recurrence from `x`, whose body is a few more steps.
  std::optional<Bounded> loop(const Bounded& x) {
    const Dim steps = usable(any_dim());
    Shape all = x->shape();
    all.insert(all.begin(), steps + 1);
    if (depth_ >= kDeepest || is_in_loop_ || largest(steps) > kMaxSteps || !is_affordable(all))
      return std::nullopt;
    all[0] = steps;
    const Value sequence = source(x->dtype(), all).value;
    const auto advance = [&](const Value& state, const std::vector<Value>& rows) {
      Bounded next = {one_in(2) ? state : maximum(state, rows[0]), kSmall};
      for (int more = between(1, 3); more > 0; --more) {
        const std::optional<Bounded> result = step(next);
        if (result && largest(product((*result)->shape()) * steps) <= kMaxElements) next = *result;
      }
      if (next->shape() != state.shape()) next = {largest_element(next.value), kUnbounded};
      next = within(convert(next, state.dtype()), kSmall);
      return where(less(rows[0], state), rows[0], next.value);
    };
    is_in_loop_ = true;
    ++depth_;
    const Value states = recur(within(x, kSmall).value, steps, {sequence}, advance);
    --depth_;
    is_in_loop_ = false;
    return Bounded{states, kSmall};
  }

  /// What a few more steps make of `x`, within a region: small elements of the same dtype.
  Value a_few_steps(const Bounded& x) {
    ++depth_;
    Bounded next = x;
    for (int more = between(0, 3); more > 0; --more) {
      const std::optional<Bounded> result = step(next);
      if (result && is_affordable((*result)->shape())) next = *result;
    }
    --depth_;
    return within(convert(next, x->dtype()), kSmall).value;
  }

  /// `y` if it has the shape of `x`, and otherwise its largest element in that shape.
  Value shaped_like(const Value& y, const Value& x) {
    if (y.shape() == x.shape()) return y;
    return broadcast_to(within({largest_element(y), kUnbounded}, kSmall).value, x.shape());
  }

  /// The sum of the elements of `x` as int32, which wraps.
  Value checksum(const Value& x) {
    const Value whole = convert({x, kSmall}, DType::I32).value;
    return reshape(reduce_sum(whole, axis_range(0, x.rank())), {});
  }

  /// Makes `x`, whose shape may depend on data, an output if it can be. Returns `partner`, changed
  /// in a way that depends on every element of `x`.
  Bounded folded_into(const Bounded& partner, const Value& x) {
    if (depth_ == 0 && !one_in(3)) model_.output("z" + std::to_string(extra_outputs_++), x);
    const Value other = convert({checksum(x) & 3, kUnbounded}, partner->dtype()).value;
    return {maximum(partner.value, other), std::max<double>(partner.bound, 15)};
  }

  /// An If on data or on a size, whose second result differs in shape between the branches.
  std::optional<Bounded> branch(const Bounded& x) {
    if (depth_ >= kDeepest) return std::nullopt;
    const Value number = one_in(3) ? cast(size_scalar(x.value, usable(any_dim())), DType::I32)
                                   : checksum(within(x, kSmall).value);
    const auto side = [&] {
      const Value y = a_few_steps(x);
      return std::vector{shaped_like(y, x.value), reshape(y, {product(y.shape())})};
    };
    const std::vector<Value> results = cond(equal(number & 1, 0), side, side);
    return folded_into({results[0], kSmall}, results[1]);
  }

  /// A While that data stop, with a state, a list that grows, a table that is updated in place, and
  /// a stack.
  std::optional<Bounded> iterate(const Bounded& operand) {
    constexpr int kMostSteps = 4;
    if (depth_ >= kDeepest) return std::nullopt;
    const Value x = within(operand, kSmall).value;
    const Value table = source(DType::I32, {kMostSteps + 1}).value;
    const bool stops = !one_in(3), grows = one_in(2);
    const int count = between(0, kMostSteps);
    // The body is built again when the list turns out to grow, and has to make the same choices.
    const Random start = random_;
    const auto body = [&](const Index& step, const std::vector<Value>& state) {
      random_ = start;
      const Value next = shaped_like(a_few_steps({state[0], kSmall}), x);
      const Value sum = checksum(next) + take(state[2], size_scalar(x, step), 0);
      const Value row = reshape(sum, {1});
      return Iteration{{next, grows ? concat({state[1], row}, 0) : state[1],
                        scatter(state[2], {size_scalar(x, step + 1)}, row)},
                       {one_in(2) ? sum : next},
                       stops ? truth_of(not_equal(sum & 3, 0)) : 1};
    };
    const std::vector<Value> results =
        braze::loop(Builder::of(x), {count}, {x, slice(table, 0, 0, between(0, 1)), table}, body);
    Bounded result = {results[0], kSmall};
    for (const Value& other : std::span(results).subspan(1)) {
      if (!one_in(4) && other.rank() <= kMaxRank) result = folded_into(result, other);
    }
    return result;
  }

  /// The rows of `x` that a mask from data picks.
  Bounded filter(const Bounded& operand) {
    const Bounded x = within(operand, kSmall);
    const int axis = any_axis(x);
    const Value mask = source(DType::Bool, {x->dim(axis)}).value;
    const Value picked = take(x.value, nonzero_places(mask), axis);
    return folded_into(x, one_in(2) ? picked : unary(x.with(picked)).value);
  }

  /// An output that is a new input with some elements changed, and that later steps read.
  std::optional<Bounded> update_state(const Bounded& x) {
    Bounded state = source(x->dtype(), x->shape());
    const Builder& builder = Builder::of(model_);
    if (depth_ > 0 || builder.node(state.value).op != Op::Input) return std::nullopt;
    const std::string name = builder.graph().inputs.back().name;
    if (one_in(3)) model_.output("z" + std::to_string(extra_outputs_++), unary(state).value);
    for (int count = between(1, 2); count > 0; --count) state = update(state).value_or(state);
    model_.output(name + "'", state.value);
    return Bounded{maximum(x.value, state.value), std::max(x.bound, state.bound)};
  }

  static Value largest_element(const Value& x) {
    return reshape(reduce_max(x, axis_range(0, x.rank())), {});
  }

  std::vector<int> some_axes(const Bounded& x) {
    std::vector<int> axes = {one_in(2) ? x->rank() - 1 : any_axis(x)};
    for (int axis = 0; axis < x->rank(); ++axis) {
      if (axis != axes[0] && one_in(4)) axes.push_back(axis);
    }
    return axes;
  }

  /// A sum that is exact in any order. Halves accumulate in float32, so that type's limit applies.
  Bounded sum(const Bounded& x, const std::vector<int>& axes) {
    Dim count = 1;
    for (const int axis : axes) count = count * x->dim(axis);
    const double terms = std::max(largest(count), 1.0);
    const Bounded term = within(x, exact_limit(arithmetic_type(x->dtype())) / terms);
    return rounded_to_dtype({reduce_sum(term.value, axes), term.bound * terms});
  }

  /// Clamps `x` to the whole numbers that its dtype holds exactly. A long sum may exceed those of a
  /// half, and a fused kernel may or may not round it.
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
      b = a.with(swap_axes(a.value, -1, -2));
    } else {
      Shape right(shape.begin(), shape.begin() + between(0, x->rank() - 1));
      right.insert(right.end(), {shape.back(), any_dim()});
      if (!is_affordable(right)) return std::nullopt;
      b = source(x->dtype(), right);
    }
    return rounded_to_dtype({dot(a.value, b->value), a.bound * b->bound * depth});
  }

  /// An attention whose scores are so far apart that each weight is 0 or an equal share, so that
  /// the result is a mean.
  std::optional<Bounded> attend(const Bounded& operand) {
    if (operand->rank() < 2) return std::nullopt;
    const Dim length = any_dim(), width = any_dim();
    const int last = operand->rank() - 1;
    const Shape keys = replaced(operand->shape(), last - 1, length);
    const Shape values = replaced(keys, last, width);
    if (largest(length) > kMaxKeys || largest(keys[last]) > kMaxKeys || !is_affordable(keys) ||
        !is_affordable(values) || !is_affordable(replaced(operand->shape(), last, length))) {
      return std::nullopt;
    }
    const Value q = within(convert(operand, DType::F32), 1).value;
    Value scores = dot(q, swap_axes(source(DType::F32, keys).value, -1, -2)) * 1024;
    if (one_in(2)) {
      const Value reach = positions(scores, last - 1) + between(0, 2);
      scores = where(less_equal(positions(scores, last), reach), scores, -kUnbounded);
    }
    const Value mean = dot(softmax(scores, last), source(DType::F32, values).value);
    return Bounded{floor(mean + 1.0 / 1024), kSmall};
  }

  /// Bytes of any value, or of 7 or 4 bits, minus a zero point of the shape `zeros`, as int32.
  Bounded centred_bytes(const Bounded& x, const Shape& zeros) {
    const auto dtype = pick<DType>({DType::I8, DType::U8});
    Value bytes = x->dtype() == dtype ? x.value : cast(convert(x, DType::I32).value * 43, dtype);
    if (one_in(6)) bytes = bytes & 15;
    const Value steps = cast(bytes, DType::I32);
    return {one_in(3) ? steps : steps - cast(source(dtype, zeros).value, DType::I32), kUnbounded};
  }

  Bounded byte_weights(const Shape& shape, const Shape& zeros) {
    const auto is_fixed = [](const Dim& size) { return size.constant().has_value(); };
    if (!std::ranges::all_of(shape, is_fixed))
      return centred_bytes(source(DType::I32, shape), zeros);
    const int most = pick<int>({64, 127});
    const Tensor steps = random_integers(DType::I8, shape_at(shape, {}), -most, most, random_);
    return centred_bytes({model_.constant(steps), kUnbounded}, zeros);
  }

  std::optional<Bounded> multiply_bytes(const Bounded& x) {
    const Shape right = {x->dim(-1), one_in(2) ? any_dim() : pick<Dim>({130, 260})};
    if (!is_affordable(right)) return std::nullopt;
    const Value a =
        centred_bytes(x, one_in(3) ? replaced(x->shape(), x->rank() - 1, 1) : Shape()).value;
    const Value b = byte_weights(right, one_in(2) ? Shape{right[1]} : Shape()).value;
    return Bounded{dot(a, b), kUnbounded};
  }

  std::optional<Bounded> convolve(const Bounded& x, bool is_quantised = false) {
    const int64_t channels = x->rank() < 3 ? 0 : x->dim(1).constant().value_or(0);
    if (channels == 0 || channels >= 32 || x->rank() > 4) return std::nullopt;
    const int64_t groups = one_in(3) ? channels : 1;
    Shape filter = {groups * (groups > 1 ? between(1, 2) : pick<int>({1, 5, 16, 35})),
                    channels / groups};
    Window window;
    for (int axis = 2; axis < x->rank(); ++axis) {
      const int taps = pick<int>({1, 3, 3, 5}), stride = between(1, 2), gap = between(1, 2);
      filter.emplace_back(taps);
      window.push_back(
          {taps, ceil_div(x->dim(axis), stride), stride, gap, taps / 2 * gap, taps / 2 * gap});
    }
    const double terms = largest(product(std::span(filter).subspan(1)));
    if (largest(product(x->shape()) * filter[0]) * terms / channels > 100 * kMaxElements)
      return std::nullopt;
    const Value image = within(x, kSmall).value;
    const Bounded weights = is_quantised ? byte_weights(filter, {}) : source(x->dtype(), filter);
    const Value y = convolution(image, weights.value, window, groups);
    return rounded_to_dtype({y, kSmall * kSmall * terms});
  }

  /// How many regions are being built, one within another.
  int depth_ = 0;
  bool is_in_loop_ = false;
  int extra_outputs_ = 0;
};

}  // namespace

Trial random_trial(uint64_t seed) { return Generator(seed).generate(); }

}  // namespace braze::test
