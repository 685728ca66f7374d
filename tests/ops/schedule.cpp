#include "schedule.h"

#include <algorithm>

#include "base/error.h"
#include "random.h"

namespace headway::op_test {
namespace {

std::string short_name(const Pass& pass) {
  const std::string name = fmt::format("{}{}", pass.phase == ops::Phase::prefill ? 'P' : 'D', pass.rows);
  return pass.kept == pass.rows ? name : fmt::format("{}/{}", name, pass.kept);
}

}  // namespace

Schedule& Schedule::prefill(int rows) {
  passes_.push_back({ops::Phase::prefill, position_, rows, rows, committed_, position_});
  position_ += rows;
  committed_ = position_;
  return *this;
}

void Schedule::add_step(int position, int rows, int kept, int acknowledged) {
  if (rows > ops::kMaxStepRows || position + rows - committed_ > ops::kLogRows) {
    fail("the test's schedule {} cannot go on with {} rows", name(), rows);
  }
  passes_.push_back({ops::Phase::decode, position, rows, kept, committed_, acknowledged});
  position_ += kept;
  committed_ = acknowledged;
}

Schedule& Schedule::decode(int rows, int lag) {
  add_step(position_, rows, rows, std::max(committed_, position_ - lag));
  return *this;
}

Schedule& Schedule::decode_to(int end, int rows) {
  while (position_ < end) decode(std::min(rows, end - position_));
  return *this;
}

Schedule& Schedule::guess(int rows, int kept, int overrun) {
  const int start = position_;
  add_step(start, rows, kept, start);
  if (overrun > 0) add_step(start + rows, overrun, 0, start);
  return *this;
}

Schedule& Schedule::wander_to(int end, std::uint64_t seed) {
  Random random(seed);
  // Adds a step that leaves room in the log for the next, and returns where its rows end.
  const auto step = [&](int position, bool keeps) {
    const int room = std::min({ops::kMaxStepRows, end - position, committed_ + ops::kLogRows - position});
    if (room == 0) return position;
    const int rows = random.between(1, room);
    const int kept = keeps ? std::min(rows, random.between(0, 2 * rows)) : 0;
    const int earliest = std::clamp(position + rows + 1 - ops::kLogRows, committed_, position_);
    add_step(position, rows, kept, random.between(earliest, position_));
    return position + rows;
  };
  while (position_ < end) {
    const int reached = step(position_, true);
    if (random.between(0, 2) == 0) step(reached, false);
  }
  return *this;
}

std::string Schedule::name() const {
  constexpr size_t kShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(kShown, passes_.size()); ++i) text += (i == 0 ? "" : " ") + short_name(passes_[i]);
  return passes_.size() > kShown ? text + " ..." : text;
}

std::string Schedule::describe(int position) const {
  const Pass& pass =
      *std::ranges::find_if(passes_, [&](const Pass& p) { return p.kept > 0 && position < p.position + p.kept; });
  return fmt::format("{} at {}, committed {}, acknowledged {}", short_name(pass), pass.position, pass.committed,
                     pass.acknowledged);
}

}  // namespace headway::op_test
