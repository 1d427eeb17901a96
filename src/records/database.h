#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

struct sqlite3;
struct sqlite3_stmt;

namespace braze {

/// An SQLite file. Not thread-safe. It waits for other processes' locks, and every failure is an
/// Error that names the file.
class Database {
 public:
  using Parameter = std::variant<int64_t, double, std::string>;

  class ResultRow {
   public:
    explicit ResultRow(sqlite3_stmt* statement) : statement_(statement) {}
    [[nodiscard]] int64_t integer(int column) const;
    [[nodiscard]] double real(int column) const;
    [[nodiscard]] std::string text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  Database(std::filesystem::path file, bool may_create);

  /// Runs one statement, and calls `visit` on each row that it gives.
  void run(const std::string& sql, const std::vector<Parameter>& parameters = {},
           const std::function<void(const ResultRow&)>& visit = {}) const;
  /// Runs `action` in a transaction, which is rolled back if `action` throws.
  void transact(const std::function<void()>& action) const;

  [[noreturn]] void refuse_as_damaged(std::string_view cause) const;
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }

 private:
  void check(int status) const;

  std::filesystem::path file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace braze
