#include "driver/cache_key.h"

#include <fmt/ranges.h>
#include <link.h>
#include <llvm/Support/BLAKE3.h>

#include "braze/runtime.h"
#include "codegen/cuda/nvrtc.h"
#include "driver/compilation.h"
#include "frontend/passes/passes.h"
#include "ir/interruption.h"
#include "records/records.h"

// The linker defines this at the start of the program or library that holds the compiler.
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;  // NOLINT

namespace braze {
namespace {

/// The notes of the running build, among which the linker puts a hash of all its code.
std::string notes_of_this_build() {
  const auto* start = reinterpret_cast<const char*>(&__ehdr_start);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(start + __ehdr_start.e_phoff);
  const char* base = nullptr;
  std::string notes;
  for (const ElfW(Phdr) & segment : std::span(segments, __ehdr_start.e_phnum)) {
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) base = start - segment.p_vaddr;
  }
  for (const ElfW(Phdr) & segment : std::span(segments, __ehdr_start.e_phnum)) {
    if (segment.p_type == PT_NOTE) notes.append(base + segment.p_vaddr, segment.p_memsz);
  }
  return notes;
}

void update(llvm::BLAKE3& hash, std::span<const std::byte> bytes) {
  constexpr size_t kBytesBetweenPolls = size_t{16} << 20;
  for (size_t start = 0; start < bytes.size(); start += kBytesBetweenPolls) {
    poll_interruption();
    hash.update(llvm::ArrayRef(reinterpret_cast<const uint8_t*>(&bytes[start]),
                               std::min(kBytesBetweenPolls, bytes.size() - start)));
  }
}

std::string type_text(const Tensor& tensor) {
  return fmt::format("{}{}", name_of(tensor.dtype()), tensor.shape());
}

}  // namespace

CacheKey::CacheKey() : hash_(std::make_unique<llvm::BLAKE3>()) { add(notes_of_this_build()); }

CacheKey::~CacheKey() = default;

CacheKey& CacheKey::add(std::span<const std::byte> bytes) {
  const size_t size = bytes.size();
  update(*hash_, std::as_bytes(std::span(&size, 1)));
  update(*hash_, bytes);
  return *this;
}

CacheKey& CacheKey::add(const Model& model) {
  const Graph graph = infer_shapes(Builder::of(model));
  add("a graph").add(to_string(graph));
  add_constants(graph);
  return *this;
}

void CacheKey::add_constants(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op == Op::Constant) add(node.tensor.bytes());
    for (const auto& region : node.regions) add_constants(*region);
  }
}

CacheKey& CacheKey::add(SavedModel& model, const ImportOptions& options) {
  // Naming every field makes a new one a compile error here.
  const auto& [dims, variables, constants, outputs, overridden, shapes] = options;
  add(fmt::format("format {}", static_cast<int>(model.format()))).add(model.contents());
  for (const auto* names : {&variables, &outputs, &overridden}) {
    add(std::to_string(names->size()));
    for (const std::string& name : *names) add(name);
  }
  for (const auto& [name, range] : dims)
    add("dim").add(name).add(fmt::format("{}:{}", range.min, range.max));
  for (const auto& [name, value] : constants)
    add("constant").add(name).add(type_text(value)).add(value.bytes());
  for (const auto& [name, axes] : shapes) {
    add("shape").add(name).add(std::to_string(axes.size()));
    for (const InputAxis& axis : axes) add(std::to_string(axis.size)).add(axis.name);
  }
  llvm::BLAKE3 beside;
  model.visit_files_beside([&](std::span<const std::byte> piece) { update(beside, piece); });
  const auto digest = beside.final();
  return add(std::as_bytes(std::span(digest)));
}

CacheKey& CacheKey::add(const CompileOptions& options) {
  const auto& [targets, allow_tf32, records_file, schedules, precision] = options;
  add(fmt::format("{} {}", allow_tf32, static_cast<int>(precision))).add(schedules);
  const std::optional<Records> records = Records::open_to_read(records_file);
  const std::string revision = records ? records->revision() : "";
  for (const std::string& name : targets_in(targets)) {
    const Target target = resolve_target(name);
    add(fmt::format("{} {} {} {} {}", target.name, target.tuning, target.extensions, target.l1_ways,
                    target.l2_bytes));
    if (target.is_gpu()) add(nvrtc_version());
    if (revision.empty() && target.tuning != "native") continue;
    const Hardware hardware =
        local_hardware(target, revision.empty() ? 0 : braze_get_num_threads());
    add(hardware.machine).add(std::to_string(hardware.threads));
  }
  return add(revision);
}

std::string CacheKey::text() const { return fmt::format("{:02x}", fmt::join(hash_->final(), "")); }

}  // namespace braze
