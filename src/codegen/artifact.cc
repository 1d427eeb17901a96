#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>

#include "codegen/codegen.h"
#include "ir/diagnostics.h"
#include "runtime/descriptor.h"

namespace braze {
namespace {

/// Writes the axes of `packing` from `axis` on, and advances `out`, which starts as zeros.
template <typename Element>
void pack(const Packing& packing, std::span<const Element> source, size_t axis, int64_t start,
          Element*& out) {
  const int64_t extent = packing.extents[axis];
  const int64_t stride = packing.strides[axis];
  if (axis + 1 < packing.extents.size()) {
    for (int64_t i = 0; i < extent; ++i) pack(packing, source, axis + 1, start + i * stride, out);
    return;
  }
  for (int64_t i = 0; i < extent; ++i) {
    const int64_t from = start + i * stride;
    if (from >= 0 && from < std::ssize(source)) out[i] = source[from];
  }
  out += extent;
}

template <typename Element>
void pack(const Packing& packing, const Tensor& source, std::byte* target) {
  auto* out = reinterpret_cast<Element*>(target);
  pack<Element>(packing, source.elements<Element>(), 0, packing.start, out);
}

uint64_t whole_pages(uint64_t bytes) {
  return (bytes + BRAZE_WEIGHTS_ALIGNMENT - 1) / BRAZE_WEIGHTS_ALIGNMENT * BRAZE_WEIGHTS_ALIGNMENT;
}

void write_weight(const Weight& weight, std::byte* target) {
  if (!weight.packing) {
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

}  // namespace

Tensor assemble_artifact(const std::string& shared_object, const Module& module) {
  braze_trailer trailer{.code_bytes = shared_object.size(),
                        .code_hash = XXH3_64bits(shared_object.data(), shared_object.size()),
                        .weights_offset = whole_pages(shared_object.size()),
                        .weights_bytes = static_cast<uint64_t>(module.weights_bytes),
                        .version = BRAZE_FORMAT_VERSION,
                        .magic = {}};
  std::ranges::copy(std::string_view(BRAZE_MAGIC), trailer.magic);

  const uint64_t trailer_offset = trailer.weights_offset + trailer.weights_bytes;
  const Tensor file(DType::U8, {static_cast<int64_t>(trailer_offset + sizeof(trailer))});
  std::byte* bytes = file.bytes().data();
  std::ranges::copy(std::as_bytes(std::span(shared_object)), bytes);
  for (const Weight& weight : module.weights)
    write_weight(weight, bytes + trailer.weights_offset + weight.offset);
  std::memcpy(bytes + trailer_offset, &trailer, sizeof(trailer));
  return file;
}

Tensor bundle_artifacts(std::span<const Tensor> members) {
  if (members.size() > BRAZE_MOST_MEMBERS)
    refuse("an artifact holds at most {} targets", BRAZE_MOST_MEMBERS);
  const std::string_view magic = BRAZE_MAGIC;
  braze_bundle bundle{.magic = {}, .count = members.size(), .members = {}};
  std::ranges::copy(magic, bundle.magic);
  uint64_t end = sizeof bundle;
  for (size_t i = 0; i < members.size(); ++i) {
    bundle.members[i] = {whole_pages(end), members[i].bytes().size()};
    end = bundle.members[i].offset + bundle.members[i].bytes;
  }

  const uint64_t version = BRAZE_BUNDLE_VERSION;
  const Tensor file(DType::U8, {static_cast<int64_t>(end + sizeof version + magic.size())});
  std::byte* bytes = file.bytes().data();
  std::memcpy(bytes, &bundle, sizeof bundle);
  for (size_t i = 0; i < members.size(); ++i)
    std::ranges::copy(members[i].bytes(), bytes + bundle.members[i].offset);
  std::memcpy(bytes + end, &version, sizeof version);
  std::ranges::copy(std::as_bytes(std::span(magic)), bytes + end + sizeof version);
  return file;
}

}  // namespace braze
