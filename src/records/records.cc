#include "records/records.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "ir/diagnostics.h"
#include "support/cache_folder.h"

namespace braze {
namespace {

constexpr int64_t kApplication = 0x62727a65;  // "brze"
constexpr int64_t kFormat = 1;
constexpr uintmax_t kSmallestPage = 512;

constexpr const char* kTable = R"(CREATE TABLE trials (
  target TEXT NOT NULL, machine TEXT NOT NULL, threads INTEGER NOT NULL,
  structure TEXT NOT NULL, bucket TEXT NOT NULL, variant TEXT NOT NULL, settings TEXT NOT NULL,
  verdict INTEGER NOT NULL, default_seconds REAL NOT NULL, ratio REAL NOT NULL, note TEXT NOT NULL,
  PRIMARY KEY (target, machine, threads, structure, bucket, variant, settings)
) WITHOUT ROWID)";

constexpr const char* kInsert = R"(INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
  ON CONFLICT DO UPDATE SET verdict = excluded.verdict, default_seconds = excluded.default_seconds,
    ratio = excluded.ratio, note = excluded.note
  WHERE excluded.verdict > verdict)";

std::optional<Bucket> parse_bucket(const std::string& text) {
  std::istringstream stream(text);
  Bucket bucket;
  for (int64_t start = 0; stream >> start;) bucket.push_back(bucket_start(start));
  return fmt::to_string(fmt::join(bucket, " ")) == text ? std::optional(bucket) : std::nullopt;
}

std::optional<Settings> parse_settings(const std::string& text) {
  std::istringstream stream(text);
  Settings settings;
  for (std::string name; std::getline(stream >> std::ws, name, '=');) stream >> settings[name];
  return to_string(settings) == text ? std::optional(settings) : std::nullopt;
}

}  // namespace

std::string to_string(const Settings& settings) {
  std::string text;
  for (const auto& [name, value] : settings)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

Records::Records(const std::filesystem::path& file, Mode mode)
    : database_(file, mode == Mode::Write), has_table_(check_format()) {
  if (mode == Mode::Read) return;
  check_integrity();
  database_.transact([&] {
    // Another process may have created the table since the check above.
    if (check_format()) return;
    database_.run(kTable);
    database_.run(fmt::format("PRAGMA application_id = {}", kApplication));
    database_.run(fmt::format("PRAGMA user_version = {}", kFormat));
  });
  has_table_ = true;
}

bool Records::check_format() const {
  int64_t tables = 0, application = 0, format = 0;
  database_.run(
      "SELECT (SELECT count(*) FROM sqlite_master), application_id, user_version "
      "FROM pragma_application_id, pragma_user_version",
      {}, [&](const Database::ResultRow& row) {
        std::tie(tables, application, format) =
            std::tuple(row.integer(0), row.integer(1), row.integer(2));
      });
  const std::string& name = database_.file().native();
  // SQLite would not notice a truncated last page: it pads the page with zeros.
  if (std::error_code error; file_size(database_.file(), error) % kSmallestPage != 0 && !error)
    database_.refuse_as_damaged("the file is cut short");
  if (tables == 0 && application == 0) return false;
  if (application != kApplication) refuse("{}: this database does not hold tuning records", name);
  if (format != kFormat)
    refuse("{}: the tuning records have format {}, and this release reads {}", name, format,
           kFormat);
  return true;
}

void Records::check_integrity() const {
  database_.run("PRAGMA quick_check(1)", {}, [&](const Database::ResultRow& row) {
    if (row.text(0) != "ok") database_.refuse_as_damaged("they fail SQLite's check");
  });
}

std::filesystem::path Records::locate(const std::optional<std::filesystem::path>& chosen) {
  if (chosen) return *chosen;
  if (const char* file = std::getenv("BRAZE_RECORDS")) return file;
  const std::filesystem::path folder = cache_folder();
  return folder.empty() ? folder : folder / "tuning.sqlite";
}

std::optional<Records> Records::open_to_read(const std::optional<std::filesystem::path>& chosen) {
  const std::filesystem::path file = locate(chosen);
  std::error_code ignored;
  if (file.empty() || (!chosen && !exists(file, ignored))) return std::nullopt;
  return Records(file, Mode::Read);
}

void Records::add(const Hardware& hardware, const std::string& structure,
                  const Trial& trial) const {
  database_.run(kInsert, {hardware.target, hardware.machine, hardware.threads, structure,
                          fmt::to_string(fmt::join(trial.bucket, " ")), trial.variant,
                          to_string(trial.settings), static_cast<int64_t>(trial.result),
                          trial.default_seconds, trial.ratio, trial.note});
}

int64_t Records::merge(const Records& other) const {
  if (!other.has_table_) return 0;
  other.check_integrity();
  // Read every row before writing any, since `other` may be this same file.
  std::vector<std::vector<Database::Parameter>> rows;
  other.database_.run("SELECT * FROM trials", {}, [&](const Database::ResultRow& r) {
    rows.push_back({r.text(0), r.text(1), r.integer(2), r.text(3), r.text(4), r.text(5), r.text(6),
                    r.integer(7), r.real(8), r.real(9), r.text(10)});
  });
  database_.transact([&] {
    for (const auto& row : rows) database_.run(kInsert, row);
  });
  return std::ssize(rows);
}

std::vector<Trial> Records::trials(const Hardware& hardware, const std::string& structure) const {
  std::vector<Trial> found;
  if (!has_table_) return found;
  database_.run(
      "SELECT bucket, variant, settings, verdict, default_seconds, ratio, note FROM trials "
      "WHERE target = ? AND machine = ? AND threads = ? AND structure = ? "
      "AND verdict BETWEEN 0 AND 3 AND ratio + 0 > 0 AND default_seconds >= 0",
      {hardware.target, hardware.machine, hardware.threads, structure},
      [&](const Database::ResultRow& row) {
        const auto bucket = parse_bucket(row.text(0));
        const auto settings = parse_settings(row.text(2));
        if (!bucket || !settings) return;
        found.push_back({*bucket, row.text(1), *settings, static_cast<TrialResult>(row.integer(3)),
                         row.real(4), row.real(5), row.text(6)});
      });
  return found;
}

std::vector<Hardware> Records::hardware_with_gains(const std::string& target) const {
  std::vector<Hardware> found;
  if (!has_table_) return found;
  database_.run(
      "SELECT machine, threads FROM trials WHERE target = ? AND verdict = ? "
      "GROUP BY machine, threads ORDER BY count(*) DESC, machine, threads",
      {target, static_cast<int64_t>(TrialResult::Faster)}, [&](const Database::ResultRow& row) {
        found.push_back({target, row.text(0), row.integer(1)});
      });
  return found;
}

std::string Records::revision() const {
  Digest digest;
  if (has_table_) {
    database_.run("SELECT * FROM trials WHERE verdict = ? OR settings = ?",
                  {static_cast<int64_t>(TrialResult::Faster), to_string(kOverruled)},
                  [&](const Database::ResultRow& row) {
                    for (int column = 0; column < 10; ++column) digest.add(row.text(column));
                  });
  }
  return fmt::format("{:x}{:x}", digest.high, digest.low);
}

}  // namespace braze
