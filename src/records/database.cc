#include "records/database.h"

#include <sqlite3.h>

#include "ir/diagnostics.h"

namespace braze {
namespace {

constexpr int kPatienceMilliseconds = 60'000;

int bind(sqlite3_stmt* statement, int place, const Database::Parameter& parameter) {
  if (const auto* integer = std::get_if<int64_t>(&parameter))
    return sqlite3_bind_int64(statement, place, *integer);
  if (const auto* real = std::get_if<double>(&parameter))
    return sqlite3_bind_double(statement, place, *real);
  const auto& text = std::get<std::string>(parameter);
  return sqlite3_bind_text64(statement, place, text.data(), text.size(), nullptr, SQLITE_UTF8);
}

}  // namespace

int64_t Database::ResultRow::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

double Database::ResultRow::real(int column) const {
  return sqlite3_column_double(statement_, column);
}

std::string Database::ResultRow::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text != nullptr ? text : "";
}

Database::Database(std::filesystem::path file, bool may_create)
    : file_(std::move(file)), handle_(nullptr, sqlite3_close) {
  // An absolute path, because SQLite treats names such as ":memory:" and "file:..." specially.
  const std::filesystem::path absolute = std::filesystem::absolute(file_);
  std::error_code ignored;
  if (exists(absolute, ignored) && !is_regular_file(absolute, ignored))
    refuse("{}: tuning records must be a regular file", file_.native());
  if (may_create) create_directories(absolute.parent_path(), ignored);
  sqlite3* handle = nullptr;
  // Even a reader asks for write access, as it may have to roll back a killed writer's transaction.
  // SQLite still opens a write-protected file, for reading.
  const int status =
      sqlite3_open_v2(absolute.c_str(), &handle,
                      SQLITE_OPEN_READWRITE | (may_create ? SQLITE_OPEN_CREATE : 0), nullptr);
  handle_.reset(handle);
  check(status);
  sqlite3_busy_timeout(handle, kPatienceMilliseconds);
}

void Database::run(const std::string& sql, const std::vector<Parameter>& parameters,
                   const std::function<void(const ResultRow&)>& visit) const {
  sqlite3_stmt* statement = nullptr;
  check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &statement, nullptr));
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int i = 0; i < std::ssize(parameters); ++i) check(bind(statement, i + 1, parameters[i]));
  for (int status = sqlite3_step(statement); status != SQLITE_DONE;
       status = sqlite3_step(statement)) {
    if (status != SQLITE_ROW) check(status);
    if (visit) visit(ResultRow(statement));
  }
}

void Database::transact(const std::function<void()>& action) const {
  run("BEGIN IMMEDIATE");
  try {
    action();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::refuse_as_damaged(std::string_view cause) const {
  refuse("{}: the tuning records are damaged ({}): move the file away, or name another",
         file_.native(), cause);
}

void Database::check(int status) const {
  if (status == SQLITE_OK) return;
  const char* cause = sqlite3_errmsg(handle_.get());
  // The statements are fixed, so a plain error means that the tables are not as they were made.
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR)
    refuse_as_damaged(cause);
  refuse("{}: cannot use the tuning records: {}", file_.native(), cause);
}

}  // namespace braze
