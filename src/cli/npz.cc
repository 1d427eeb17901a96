#include "cli/npz.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <tuple>

#include "cli/npy.h"
#include "driver/files.h"
#include "ir/diagnostics.h"
#include "support/visible.h"

namespace braze {
namespace {

constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Entry = std::unique_ptr<zip_file_t, decltype(&zip_fclose)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Archive open_archive(const std::filesystem::path& file) {
  int code = 0;
  Archive archive(zip_open(file.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  refuse("{}: cannot read as .npz: {}", file.native(), cause);
}

/// Reads to the end, which verifies the checksum and trusts no size that the archive declares.
std::string read_entry(zip_t* archive, zip_int64_t index) {
  const Entry entry(zip_fopen_index(archive, index, 0), zip_fclose);
  if (!entry) refuse("{}", zip_strerror(archive));
  std::string bytes;
  std::array<char, 1 << 16> chunk;
  while (const zip_int64_t count = zip_fread(entry.get(), chunk.data(), chunk.size())) {
    if (count < 0) refuse("damaged: {}", zip_file_strerror(entry.get()));
    bytes.append(chunk.data(), count);
  }
  return bytes;
}

/// Borrows `bytes` until the archive is closed.
void add_entry(zip_t* archive, const std::string& name, const std::string& bytes) {
  zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
  const zip_int64_t index = source ? zip_file_add(archive, name.c_str(), source, 0) : -1;
  if (index < 0) zip_source_free(source);
  if (index < 0 || zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) < 0) {
    refuse("cannot archive '{}': {}", name, zip_strerror(archive));
  }
}

std::vector<std::byte> contents_of(zip_source_t* source) {
  zip_stat_t stat;
  if (zip_source_stat(source, &stat) < 0 || zip_source_open(source) < 0) {
    refuse("cannot archive the arrays: {}", zip_error_strerror(zip_source_error(source)));
  }
  std::vector<std::byte> bytes(stat.size);
  const zip_int64_t count = zip_source_read(source, bytes.data(), bytes.size());
  zip_source_close(source);
  if (count != std::ssize(bytes)) internal_error("an archive in memory is cut short");
  return bytes;
}

bool is_utf8(std::string_view text) {
  while (const auto character = text.empty() ? std::nullopt : first_character(text))
    text.remove_prefix(character->bytes);
  return text.empty();
}

/// Sets the UTF-8 flag on each entry whose name is UTF-8. libzip omits the flag if a name has a
/// control character, and NumPy would then decode the name as code page 437. `sizes` has the size
/// of each entry, and entries must be uncompressed.
void mark_utf8_names(std::span<std::byte> zip, std::span<const size_t> sizes) {
  size_t header = 0;
  const auto number_at = [&](size_t field) {
    uint16_t number = 0;
    std::memcpy(&number, &zip[header + field], sizeof number);
    return number;
  };
  // Marks the current header and moves past it. The arguments are the offsets of its fields.
  const auto mark = [&](size_t flags, size_t lengths, size_t name) {
    const std::string_view text(reinterpret_cast<char*>(&zip[header + name]), number_at(lengths));
    if (is_utf8(text)) zip[header + flags + 1] |= std::byte{0x08};
    header += name + text.size() + number_at(lengths + 2);
  };
  for (const size_t size : sizes) {
    mark(6, 26, 30);
    header += size;
  }
  // The central directory repeats each header.
  for (size_t i = 0; i < sizes.size(); ++i) mark(8, 28, 46);
}

std::vector<std::byte> encode_npz(std::span<const std::pair<std::string, Tensor>> arrays) {
  const Source memory(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  if (!memory) throw std::bad_alloc();
  Archive archive(zip_open_from_source(memory.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  if (!archive) throw std::bad_alloc();
  // The archive has taken over one reference.
  zip_source_keep(memory.get());

  std::vector<std::string> entries;
  entries.reserve(arrays.size());
  for (const auto& [name, tensor] : arrays) {
    add_entry(archive.get(), name + std::string(kSuffix), entries.emplace_back(encode_npy(tensor)));
  }
  if (zip_close(archive.get()) < 0) {
    refuse("cannot archive the arrays: {}", zip_strerror(archive.get()));
  }
  // zip_close has freed the archive.
  std::ignore = archive.release();
  std::vector<size_t> sizes(entries.size());
  std::ranges::transform(entries, sizes.begin(), &std::string::size);
  entries.clear();
  std::vector<std::byte> bytes = contents_of(memory.get());
  mark_utf8_names(bytes, sizes);
  return bytes;
}

}  // namespace

NamedTensors read_npz(const std::filesystem::path& file) {
  const Archive archive = open_archive(file);
  NamedTensors arrays;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    const char* entry_name = zip_get_name(archive.get(), index, ZIP_FL_ENC_RAW);
    if (!entry_name) refuse("{}: {}", file.native(), zip_strerror(archive.get()));
    std::string_view name = entry_name;
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    try {
      if (!arrays.emplace(name, decode_npy(read_entry(archive.get(), index))).second) {
        refuse("appears twice");
      }
    } catch (const Error& error) {
      refuse("{}: array '{}': {}", file.native(), name, error.what());
    }
  }
  return arrays;
}

void write_npz(const std::filesystem::path& file,
               std::span<const std::pair<std::string, Tensor>> arrays) {
  write_file_atomically(file, encode_npz(arrays));
}

}  // namespace braze
