#include "driver/code_store.h"

#include "driver/cache.h"

namespace braze {

CodeStore::Entry& CodeStore::entry(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  return entries_[key];
}

CodeCache CodeStore::cache() {
  return [this](std::string_view source, const std::function<std::string()>& compile) {
    const std::string key = CacheKey().add("code").add(source).text();
    auto& [mutex, code] = entry(key);
    const std::scoped_lock lock(mutex);
    if (!code && uses_disk_) code = find_cached_code(key);
    if (code) return *code;
    code = compile();
    if (uses_disk_) cache_code(key, *code);
    return *code;
  };
}

}  // namespace braze
