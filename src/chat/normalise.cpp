#include "chat/normalise.h"

#include <map>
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

std::vector<Message> with_system_in_place(std::span<const Message> messages, bool keeps_late_system) {
  std::vector<Message> placed;
  std::string waiting;  // system text that follows the assistant
  const auto speak_as_user = [&] {
    if (!waiting.empty()) placed.push_back({Role::user, std::exchange(waiting, {})});
  };
  for (const Message& message : messages) {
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
    placed.push_back(message);
    if (waiting.empty()) continue;
    append_paragraph(message.content, waiting);
    placed.back().content = std::exchange(waiting, {});
  }
  speak_as_user();
  return placed;
}

std::string id_at(size_t index) { return "call_" + std::to_string(index); }

void pair_results_with_calls(std::vector<Message>& messages) {
  // The clients' ids of the calls that the next messages may answer. Of several alike, the first comes first.
  std::multimap<std::string, size_t> unanswered;
  size_t calls = 0;
  for (Message& message : messages) {
    if (message.role != Role::tool) {
      unanswered.clear();
      calls = message.calls.size();
      for (size_t i = 0; i < calls; ++i) unanswered.emplace(std::exchange(message.calls[i].id, id_at(i)), i);
    } else if (calls == 0) {
      message.role = Role::user;
    } else {
      const auto call = unanswered.lower_bound(message.call_id);
      const bool is_known = call != unanswered.end() && call->first == message.call_id;
      message.call_id = id_at(is_known ? unanswered.extract(call).mapped() : calls);
    }
  }
}

}  // namespace

std::vector<Message> normalised(std::span<const Message> messages, bool keeps_late_system) {
  std::vector<Message> result = with_system_in_place(messages, keeps_late_system);
  pair_results_with_calls(result);
  return result;
}

}  // namespace headway::chat
