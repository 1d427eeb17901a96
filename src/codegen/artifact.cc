// Writes the file that runtime/container.h lays out.

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>
#include <vector>

#include "codegen/codegen.h"
#include "ir/diagnostics.h"
#include "ir/interruption.h"
#include "ir/moving_bytes.h"
#include "runtime/container.h"

namespace braze {
namespace {

using container::Section;
using container::Trailer;

/// Copies the elements that the axes of `packing` from `axis` on select, and advances `out` past
/// them. `out` must start as zeros, since padding is skipped.
template <typename Element>
void pack(const Packing& packing, std::span<const Element> source, size_t axis, int64_t start,
          Element*& out) {
  const int64_t extent = packing.extents[axis];
  const int64_t stride = packing.strides[axis];
  if (axis + 1 < packing.extents.size()) {
    for (int64_t i = 0; i < extent; ++i) pack(packing, source, axis + 1, start + i * stride, out);
    return;
  }
  if (stride == 1 && start >= 0 && start + extent <= std::ssize(source)) {
    out = std::copy_n(source.begin() + start, extent, out);
    return;
  }
  for (int64_t i = 0; i < extent; ++i, ++out) {
    const int64_t from = start + i * stride;
    if (from >= 0 && from < std::ssize(source)) *out = source[from];
  }
}

template <typename Element>
void pack(const Packing& packing, const Tensor& source, std::byte* target) {
  constexpr int64_t kBytesBetweenDiscards = int64_t{4} << 20;
  const std::span<const Element> elements = source.elements<Element>();
  auto* out = reinterpret_cast<Element*>(target);
  // With no negative stride, a step of the first axis reads nothing before its own start.
  if (packing.extents.size() < 2 || source.is_shared() || std::ranges::min(packing.strides) < 0)
    return pack(packing, elements, 0, packing.start, out);
  for (int64_t step = 0, discarded = 0; step < packing.extents[0]; ++step) {
    const int64_t start = packing.start + step * packing.strides[0];
    const int64_t used = std::min(start, source.size()) - discarded;
    if (used * size_of(source.dtype()) >= kBytesBetweenDiscards)
      discard(std::as_bytes(elements.subspan(std::exchange(discarded, discarded + used), used)));
    pack(packing, elements, 1, start, out);
  }
}

void write_weight(const Weight& weight, std::byte* target) {
  if (!weight.packing) {
    if (!weight.source.is_shared()) return move_bytes(weight.source.bytes(), target);
    std::ranges::copy(weight.source.bytes(), target);
    return;
  }
  switch (size_of(weight.source.dtype())) {
    case 1:
      return pack<uint8_t>(*weight.packing, weight.source, target);
    case 2:
      return pack<uint16_t>(*weight.packing, weight.source, target);
    case 4:
      return pack<uint32_t>(*weight.packing, weight.source, target);
    default:
      return pack<uint64_t>(*weight.packing, weight.source, target);
  }
}

void move_weights(std::span<Weight> weights, std::span<std::byte> section) {
  for (Weight& weight : weights) {
    poll_interruption();
    write_weight(weight, section.data() + weight.offset);
    // The heap keeps what is freed, and the artifact, being large, is never made from that.
    if (!weight.source.is_shared()) discard(weight.source.bytes());
    weight.source = {};
  }
}

bool is_same(const Weight& a, const Weight& b) {
  const auto layout = [](const Packing& p) { return std::tie(p.start, p.extents, p.strides); };
  return a.offset == b.offset && a.source.dtype() == b.source.dtype() &&
         a.packing.has_value() == b.packing.has_value() &&
         (!a.packing || layout(*a.packing) == layout(*b.packing)) &&
         std::ranges::equal(a.source.bytes(), b.source.bytes());
}

/// The table of sections, with no hashes yet. Targets with identical weights share a section.
std::vector<Section> plan_sections(std::span<const LinkedModule> targets) {
  std::vector<Section> sections;
  const auto add = [&](Section::Kind kind, size_t target, uint64_t bytes) {
    const uint64_t end = sections.empty() ? 0 : sections.back().offset + sections.back().bytes;
    const uint64_t offset =
        (end + container::kSectionAlignment - 1) & -container::kSectionAlignment;
    sections.push_back({kind, uint64_t{1} << target, offset, bytes, 0});
  };
  for (size_t i = 0; i < targets.size(); ++i) {
    add(Section::Kind::Code, i, targets[i].code.size());
    const auto shared = std::ranges::find_if(sections, [&](const Section& section) {
      return section.kind == Section::Kind::Weights &&
             std::ranges::equal(targets[std::countr_zero(section.targets)].weights,
                                targets[i].weights, is_same);
    });
    if (shared != sections.end()) {
      shared->targets |= uint64_t{1} << i;
    } else {
      add(Section::Kind::Weights, i, targets[i].weights_bytes);
    }
  }
  return sections;
}

}  // namespace

Tensor assemble_artifact(std::vector<LinkedModule> targets) {
  if (targets.size() > container::kMostTargets)
    refuse("an artifact holds at most {} targets", container::kMostTargets);
  std::vector<Section> sections = plan_sections(targets);
  const auto rows = std::as_bytes(std::span(sections));
  const uint64_t body = sections.back().offset + sections.back().bytes;
  const Tensor file(DType::U8, {static_cast<int64_t>(body + rows.size() + sizeof(Trailer))});

  for (Section& section : sections) {
    LinkedModule& target = targets[std::countr_zero(section.targets)];
    const std::span<std::byte> bytes = file.bytes().subspan(section.offset, section.bytes);
    if (section.kind == Section::Kind::Code) {
      std::ranges::copy(std::as_bytes(std::span(target.code)), bytes.begin());
    } else {
      move_weights(target.weights, bytes);
    }
    section.hash = container::hash_of(bytes);
  }

  const std::span<std::byte> tail = file.bytes().subspan(body);
  std::ranges::copy(rows, tail.begin());
  Trailer trailer{.section_count = sections.size()};
  std::memcpy(&tail[rows.size()], &trailer, offsetof(Trailer, hash));
  trailer.hash = container::hash_of(tail.first(rows.size() + offsetof(Trailer, hash)));
  std::memcpy(&tail[rows.size()], &trailer, sizeof trailer);
  return file;
}

}  // namespace braze
