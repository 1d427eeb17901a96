#include "codegen/llvm/object_symbols.h"

#include <elf.h>

#include <cstring>

namespace braze {
namespace {

template <typename Record>
Record read_at(const std::string& object, size_t offset) {
  Record record;
  std::memcpy(&record, &object.at(offset), sizeof record);
  return record;
}

template <typename Record>
void write_at(std::string& object, size_t offset, const Record& record) {
  std::memcpy(&object.at(offset), &record, sizeof record);
}

}  // namespace

// A longer copy of the table of names goes at the end of the file, so nothing else has to move.
std::string with_symbols_renamed(std::string object,
                                 const std::map<std::string, std::string>& names) {
  const auto header = read_at<Elf64_Ehdr>(object, 0);
  const auto section_at = [&](size_t number) {
    return header.e_shoff + number * sizeof(Elf64_Shdr);
  };
  for (size_t number = 0; number < header.e_shnum; ++number) {
    const auto symbols = read_at<Elf64_Shdr>(object, section_at(number));
    if (symbols.sh_type != SHT_SYMTAB) continue;
    auto strings = read_at<Elf64_Shdr>(object, section_at(symbols.sh_link));
    std::string text = object.substr(strings.sh_offset, strings.sh_size);
    for (size_t at = 0; at < symbols.sh_size; at += sizeof(Elf64_Sym)) {
      auto symbol = read_at<Elf64_Sym>(object, symbols.sh_offset + at);
      const auto name = names.find(&text.at(symbol.st_name));
      if (name == names.end()) continue;
      symbol.st_name = text.size();
      text += name->second + '\0';
      write_at(object, symbols.sh_offset + at, symbol);
    }
    strings.sh_offset = object.size();
    strings.sh_size = text.size();
    write_at(object, section_at(symbols.sh_link), strings);
    object += text;
  }
  return object;
}

}  // namespace braze
