// Einsum, as one matrix product for each operand after the first.

#include "frontend/ops/einsum.h"

#include <algorithm>
#include <string>

#include "braze/ops.h"
#include "frontend/builder/builder.h"
#include "ir/diagnostics.h"

namespace braze {
namespace {

/// A tensor with a label for each axis. The axes of an ellipsis get the characters just before
/// 'A', so that they line up from the right and sort ahead of the letters.
struct Labelled {
  Value value;
  std::string labels;
};

constexpr std::string_view kEllipsis = "...";
constexpr int kLongestEllipsis = 32;

bool has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

/// The `labels` that are in `others` if `keep_shared`, and otherwise those that are not.
std::string filtered(std::string labels, std::string_view others, bool keep_shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != keep_shared; });
  return labels;
}
std::string within(const std::string& labels, std::string_view others) {
  return filtered(labels, others, true);
}
std::string without(const std::string& labels, std::string_view others) {
  return filtered(labels, others, false);
}

/// The labels of `text`, whose ellipsis, if it has one, stands for `hidden` axes.
std::string labels_of(std::string text, int64_t hidden) {
  const size_t ellipsis = text.find(kEllipsis);
  if (ellipsis != std::string::npos) text.erase(ellipsis, kEllipsis.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(text, is_letter)) refuse("the term '{}' may hold only letters", text);
  if (ellipsis == std::string::npos) return text;
  if (hidden > kLongestEllipsis) refuse("an ellipsis cannot stand for {} axes", hidden);
  for (int i = 1; i <= hidden; ++i) text.insert(ellipsis, 1, static_cast<char>('A' - i));
  return text;
}

/// `x` with no label twice: a repeated one takes the diagonal.
Labelled labelled(const Value& x, const std::string& labels) {
  if (std::ssize(labels) != x.rank()) {
    refuse("a term of {} labels does not fit {}", labels.size(), to_string(x.shape()));
  }
  std::string distinct;
  Shape shape;
  std::vector<Subscript> subscripts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!has(distinct, labels[axis])) {
      distinct += labels[axis];
      shape.push_back(x.dim(axis));
    }
    const int place = static_cast<int>(distinct.find(labels[axis]));
    if (!Builder::of(x).facts().assume_equal(shape[place], x.dim(axis))) {
      refuse("the axes of {} that are labelled '{}' differ", to_string(x.shape()), labels[axis]);
    }
    subscripts.emplace_back(place);
  }
  return {distinct == labels ? x : gather(x, subscripts, shape), distinct};
}

std::vector<int> axes_of(const Labelled& term, std::string_view labels) {
  std::vector<int> axes;
  for (char label : labels) axes.push_back(static_cast<int>(term.labels.find(label)));
  return axes;
}

Shape sizes_of(const Labelled& term, std::string_view labels) {
  Shape sizes;
  for (int axis : axes_of(term, labels)) sizes.push_back(term.value.dim(axis));
  return sizes;
}

/// The axes `labels` of `term`, in that order, summed over the others.
Value arranged(const Labelled& term, const std::string& labels) {
  const std::vector<int> summed = axes_of(term, without(term.labels, labels));
  const Labelled rest = {squeeze(reduce_sum(term.value, summed), summed),
                         within(term.labels, labels)};
  return transpose(rest.value, axes_of(rest, labels));
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape shape;
  for (const Shape& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

/// The product of `a` and `b`, summed over every label but the `needed` ones.
Labelled contract(const Labelled& a, const Labelled& b, const std::string& needed) {
  const std::string shared = within(a.labels, b.labels);
  const std::string batch = within(shared, needed);
  const std::string inner = without(shared, needed);
  const std::string rows = within(without(a.labels, shared), needed);
  const std::string columns = within(without(b.labels, shared), needed);
  const auto common_sizes = [&](const std::string& labels) {
    return broadcast_shapes(Builder::of(a.value), sizes_of(a, labels), sizes_of(b, labels));
  };
  const Shape batch_sizes = common_sizes(batch);
  const Shape inner_sizes = common_sizes(inner);
  const auto matrices = [&](const Value& x, const Shape& down, const Shape& across) {
    return reshape(broadcast_to(x, joined({batch_sizes, down, across})),
                   joined({batch_sizes, {product(down), product(across)}}));
  };
  const Shape row_sizes = sizes_of(a, rows);
  const Shape column_sizes = sizes_of(b, columns);
  const Value left = matrices(arranged(a, batch + rows + inner), row_sizes, inner_sizes);
  const Value right = matrices(arranged(b, batch + inner + columns), inner_sizes, column_sizes);
  const Value result = inner.empty() ? left * right : dot(left, right);
  return {reshape(result, joined({batch_sizes, row_sizes, column_sizes})), batch + rows + columns};
}

/// The result's labels: as `written`, or else the ellipsis and the letters that `all` holds once.
std::string result_labels(const std::optional<std::string>& written, std::string all) {
  std::ranges::sort(all);
  const int hidden = all.empty() ? 0 : std::max('A' - all.front(), 0);
  std::string implied(kEllipsis);
  for (char label : all) {
    if (label >= 'A' && std::ranges::count(all, label) == 1) implied += label;
  }
  std::string labels = labels_of(written.value_or(implied), hidden);
  for (char label : labels) {
    if (!has(all, label) || std::ranges::count(labels, label) > 1) {
      refuse("the result's label '{}' must be an input's, and appear once", label);
    }
  }
  return labels;
}

}  // namespace

Value einsum(std::string_view given, const std::vector<Value>& inputs) {
  std::string equation(given);
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const auto written =
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2));
  equation = equation.substr(0, arrow) + ',';
  if (std::ranges::count(equation, ',') != std::ssize(inputs)) {
    refuse("the equation '{}' must have a term for each of {} inputs", given, inputs.size());
  }

  std::vector<Labelled> terms;
  std::string all;
  for (const Value& x : inputs) {
    const std::string text = equation.substr(0, equation.find(','));
    equation.erase(0, text.size() + 1);
    const std::string labels = labels_of(text, x.rank() - std::ssize(text) + std::ssize(kEllipsis));
    terms.push_back(labelled(x, labels));
    all += labels;
  }

  const std::string result = result_labels(written, all);
  Labelled so_far = terms.front();
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = result;
    for (const Labelled& later : std::span(terms).subspan(i + 1)) needed += later.labels;
    so_far = contract(so_far, terms[i], needed);
  }
  return arranged(so_far, result);
}

}  // namespace braze
