#include "journal/checks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "journal/rows.h"

namespace ommat {
namespace {

static_assert(std::endian::native == std::endian::little, "revisions are stored as little-endian floats");

constexpr const char* kUnwrittenNote = "review.unwritten";
constexpr std::array<std::string_view, 3> kCheckKindNames = {"look", "audit", "import"};
constexpr const char* kCheckColumns = "item, prompt, item_stamp, digest, kind, answer";

Check read_check(const Statement& row) {
  const auto kind = std::ranges::find(kCheckKindNames, row.text(4));
  return {
      .item = row.text(0),
      .prompt = static_cast<std::size_t>(row.integer(1)),
      .content_version = row.text(2),
      .digest = row.text(3),
      .kind = kind == kCheckKindNames.end() ? CheckKind::look : static_cast<CheckKind>(kind - kCheckKindNames.begin()),
      .answer = row.optional_text(5)};
}

}  // namespace

CheckReader::CheckReader(const Journal& journal)
    : lock_(journal.mutex_),
      has_checks_(journal.database_->integer_of("SELECT 1 FROM checks") == 1),
      has_revisions_(journal.database_->integer_of("SELECT 1 FROM revisions") == 1),
      // With max(), SQLite takes the other columns from the row that has it.
      checks_(*journal.database_,
              fmt::format("SELECT {}, max(action) FROM checks WHERE item = ? GROUP BY prompt", kCheckColumns)),
      revisions_(*journal.database_, "SELECT prompt, probabilities FROM revisions WHERE item = ? AND item_stamp = ?") {}

std::vector<Check> CheckReader::checks_of(const std::string& id) {
  std::vector<Check> checks;
  if (!has_checks_) return checks;
  for (checks_.with(id); checks_.next();) {
    if (Check check = read_check(checks_); check.answer) checks.push_back(std::move(check));
  }
  return checks;
}

std::map<std::size_t, std::vector<float>> CheckReader::revisions_of(const JobItem& item) {
  std::map<std::size_t, std::vector<float>> revisions;
  if (!has_revisions_) return revisions;
  for (revisions_.with(item.id, item.content_version); revisions_.next();) {
    const std::string bytes = revisions_.text(1);
    std::vector<float> probabilities(bytes.size() / sizeof(float));
    if (probabilities.empty()) continue;
    std::memcpy(probabilities.data(), bytes.data(), probabilities.size() * sizeof(float));
    revisions.emplace(static_cast<std::size_t>(revisions_.integer(0)), std::move(probabilities));
  }
  return revisions;
}

CheckWriter::CheckWriter(Journal& journal) : lock_(journal.mutex_), journal_(journal), database_(*journal.database_) {}

std::int64_t CheckWriter::last_action() const { return database_.integer_of("SELECT max(action) FROM checks"); }

// A model's answer can be asked for again, so results are not synced one by one. A person's work is.
void CheckWriter::change_durably(const std::function<void()>& change) {
  constexpr const char* kUsualSync = "PRAGMA synchronous = NORMAL";
  database_.execute("PRAGMA synchronous = FULL");
  try {
    database_.transact([&] {
      change();
      journal_.set_note(kUnwrittenNote, "1");
    });
  } catch (...) {
    database_.execute(kUsualSync);
    throw;
  }
  database_.execute(kUsualSync);
}

void CheckWriter::add(std::span<const Check> checks) {
  const std::int64_t action = last_action() + 1;
  change_durably([&] {
    Statement insert(database_, fmt::format("REPLACE INTO checks (action, {}) VALUES (?,?,?,?,?,?,?)", kCheckColumns));
    for (const Check& check : checks) {
      insert
          .with(action, check.item, static_cast<std::int64_t>(check.prompt), check.content_version, check.digest,
                kCheckKindNames.at(static_cast<std::size_t>(check.kind)), check.answer)
          .run();
    }
  });
}

CheckAction CheckWriter::undo() {
  CheckAction undone{.number = last_action()};
  change_durably([&] {
    Statement row(database_, fmt::format("DELETE FROM checks WHERE action = ? RETURNING {}", kCheckColumns));
    for (row.with(undone.number); row.next();) undone.checks.push_back(read_check(row));
  });
  return undone;
}

void CheckWriter::revise(std::size_t prompt,
                         const std::function<std::span<const float>(std::int64_t)>& probabilities_at) {
  const auto number = static_cast<std::int64_t>(prompt);
  database_.transact([&] {
    Statement(database_, "DELETE FROM revisions WHERE prompt = ?").with(number).run();
    Statement insert(database_, "INSERT INTO revisions (item, prompt, item_stamp, probabilities) VALUES (?, ?, ?, ?)");
    Statement item(database_, "SELECT position, id, stamp FROM items WHERE state != ?");
    for (item.with(journal_rows::kPending); item.next();) {
      const std::span<const float> values = probabilities_at(item.integer(0));
      if (values.empty()) continue;
      const ByteView bytes(reinterpret_cast<const std::uint8_t*>(values.data()), values.size_bytes());
      insert.with(item.text(1), number, item.text(2), bytes).run();
    }
    journal_.set_note(kUnwrittenNote, "1");
  });
}

bool CheckWriter::has_unwritten() const { return journal_.note(kUnwrittenNote) == "1"; }

void CheckWriter::mark_written() { journal_.set_note(kUnwrittenNote, "0"); }

}  // namespace ommat
