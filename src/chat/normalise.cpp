#include "chat/normalise.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <string>
#include <utility>

#include "chat/white_space.h"

namespace headway::chat {
namespace {

/// The stamp looks like "x-anthropic-billing-header: cc_version=2.1.0; cch=a5145;".
std::string_view without_stamp(std::string_view text) {
  constexpr std::string_view kHeader = "x-anthropic-billing-header:";
  if (!text.starts_with(kHeader)) return text;
  text.remove_prefix(kHeader.size());
  while (true) {
    text = without_leading("; ", text);
    const std::string_view pair = text.substr(0, text.find_first_of("; \r\n"));
    if (pair.find('=') == std::string_view::npos) return without_leading(kSpace, text);
    text.remove_prefix(pair.size());
  }
}

void append_paragraph(std::string_view paragraph, std::string& text) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

bool is_heard(Role role) { return role == Role::user || role == Role::tool; }

/// A system message among the results of a turn's calls goes after them.
void keep_results_with_calls(std::vector<Message>& messages) {
  const auto is_result = [](const Message& each) { return each.role == Role::tool; };
  const auto is_among_results = [&](const Message& each) { return is_result(each) || each.role == Role::system; };
  for (auto turn = messages.begin(); turn != messages.end(); ++turn) {
    if (turn->calls.empty()) continue;
    std::stable_partition(turn + 1, std::find_if_not(turn + 1, messages.end(), is_among_results), is_result);
  }
}

std::vector<Message> with_system_in_place(std::vector<Message> messages, bool keeps_late_system) {
  std::vector<Message> placed;
  std::string waiting;  // system text that follows the assistant
  const auto speak_as_user = [&] {
    if (!waiting.empty()) placed.push_back({Role::user, std::exchange(waiting, {})});
  };
  for (Message& message : messages) {
    if (message.role == Role::system) {
      const std::string_view text = without_stamp(message.content);
      const bool is_leading = placed.size() == 1 && placed.front().role == Role::system;
      if (placed.empty() || (keeps_late_system && !is_leading)) {
        placed.push_back({Role::system, std::string(text)});
      } else {
        append_paragraph(text, placed.back().role == Role::assistant ? waiting : placed.back().content);
      }
      continue;
    }
    if (!is_heard(message.role)) speak_as_user();
    placed.push_back(std::move(message));
    if (waiting.empty()) continue;
    append_paragraph(placed.back().content, waiting);
    placed.back().content = std::exchange(waiting, {});
  }
  speak_as_user();
  return placed;
}

std::string id_at(size_t index) { return "call_" + std::to_string(index); }

/// Puts the results in the order of the calls, since most templates show no ids.
void pair_up(std::span<ToolCall> calls, std::span<Message> results) {
  std::multimap<std::string, size_t> unanswered;  // by the client's id; of several alike, the first comes first
  for (size_t i = 0; i < calls.size(); ++i) unanswered.emplace(std::exchange(calls[i].id, id_at(i)), i);
  std::multimap<size_t, Message> by_call;
  for (Message& result : results) {
    const auto call = unanswered.lower_bound(result.call_id);
    const bool is_known = call != unanswered.end() && call->first == result.call_id;
    const size_t index = is_known ? unanswered.extract(call).mapped() : calls.size();
    result.call_id = id_at(index);
    by_call.emplace(index, std::move(result));
  }
  std::ranges::move(by_call | std::views::values, results.begin());
}

void pair_results_with_calls(std::vector<Message>& messages) {
  for (auto message = messages.begin(); message != messages.end();) {
    if (message->role == Role::tool) message->role = Role::user;
    const std::span calls(message->calls);
    const auto first = ++message;
    while (!calls.empty() && message != messages.end() && message->role == Role::tool) ++message;
    pair_up(calls, {first, message});
  }
}

}  // namespace

std::vector<Message> normalised(std::span<const Message> messages, bool keeps_late_system) {
  std::vector result(messages.begin(), messages.end());
  keep_results_with_calls(result);
  pair_results_with_calls(result);
  return with_system_in_place(std::move(result), keeps_late_system);
}

}  // namespace headway::chat
