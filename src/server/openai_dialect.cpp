// /v1/chat/completions and /v1/completions. Their replies differ only in what a choice holds.

#include <ctime>

#include "server/dialect.h"
#include "server/message_fields.h"
#include "server/odds.h"
#include "server/request_fields.h"
#include "server/served_model.h"
#include "server/timings.h"
#include "server/updates.h"

namespace headway::server {
namespace {

Json finish_reason(const chat::Finish& finish) {
  if (finish.cut_short()) return "length";
  return finish.reason == chat::FinishReason::tool_calls ? "tool_calls" : "stop";
}

Json usage(const chat::Finish& finish) {
  return {
      {"prompt_tokens", finish.prompt_tokens()},
      {"completion_tokens", finish.outcome.generated_tokens},
      {"total_tokens", finish.prompt_tokens() + finish.outcome.generated_tokens},
      {"prompt_tokens_details", {{"cached_tokens", finish.outcome.reused_tokens}}},
  };
}

class OpenAiReply : public Reply {
 public:
  [[nodiscard]] std::string whole(const chat::Delta& output, const chat::Finish& finish) override {
    Json reply = with_choice(names_.whole, whole_choice(output), output, finish_reason(finish));
    reply["usage"] = usage(finish);
    reply["timings"] = timings(finish.outcome);
    return to_text(reply);
  }

  void stream(const chat::Delta& delta, std::string& out) override {
    if (updates_.skips(delta)) return;
    open_once(out);
    // An empty chunk would count as a token with clients that count chunks.
    if (!delta.has_text() && delta.odds.empty() && !with_token_ids_ && !delta.is_prompt_progress()) return;
    append_chunk(chunk_choice(delta), delta, out);
  }

  void stream(const chat::Finish& finish, std::string& out) override {
    open_once(out);
    Json last = with_choice(names_.chunk, chunk_choice({}), {}, finish_reason(finish));
    if (with_usage_) {
      append_event(out, to_text(last));
      last["choices"].clear();
      last["usage"] = usage(finish);
    }
    last["timings"] = timings(finish.outcome);
    append_event(out, to_text(last));
    append_event(out, "[DONE]");
  }

 protected:
  struct Names {
    std::string_view id_prefix, whole, chunk;
  };

  OpenAiReply(Names names, const Field& body, std::string model)
      : names_(names),
        id_(fmt::format("{}-{}", names.id_prefix, random_id())),
        model_(std::move(model)),
        with_usage_(body["stream_options"]["include_usage"].boolean_or(false)),
        with_token_ids_(body["return_token_ids"].boolean_or(false)),
        updates_(body) {}

  [[nodiscard]] virtual Json whole_choice(const chat::Delta& output) = 0;
  [[nodiscard]] virtual Json chunk_choice(const chat::Delta& delta) = 0;
  [[nodiscard]] virtual Json logprobs(std::span<const chat::Odds> odds) = 0;
  /// What goes before the first token. It is sent with that token: benchmarks take any chunk as the end of the prefill.
  virtual void open(std::string& /*out*/) {}

  void append_chunk(Json choice, const chat::Delta& delta, std::string& out) {
    Json chunk = with_choice(names_.chunk, std::move(choice), delta, nullptr);
    append_event(out, to_text(updates_.added_to(std::move(chunk), delta, prompt_tokens())));
  }

 private:
  void open_once(std::string& out) {
    if (!std::exchange(opened_, true)) open(out);
  }

  [[nodiscard]] Json with_choice(std::string_view object, Json choice, const chat::Delta& delta, Json reason) {
    choice["index"] = 0;
    choice["logprobs"] = delta.odds.empty() ? Json() : logprobs(delta.odds);
    choice["finish_reason"] = std::move(reason);
    if (with_token_ids_) choice["token_ids"] = delta.tokens;
    Json reply{
        {"id", id_}, {"object", object}, {"created", created_}, {"model", model_}, {"system_fingerprint", kBuildName}};
    reply["choices"].push_back(std::move(choice));
    return reply;
  }

  Names names_;
  std::string id_;
  std::string model_;
  std::time_t created_ = std::time(nullptr);
  bool with_usage_;
  bool with_token_ids_;
  Updates updates_;
  bool opened_ = false;
};

class ChatReply final : public OpenAiReply {
 public:
  ChatReply(const Field& body, const std::string& model)
      : OpenAiReply({"chatcmpl", "chat.completion", "chat.completion.chunk"}, body, model) {}

 private:
  [[nodiscard]] Json whole_choice(const chat::Delta& output) override {
    Json message{{"role", "assistant"}, {"content", nullptr}};
    add_parts(output, /*with_index=*/false, message);
    if (calls_ == 0 && message["content"].is_null()) message["content"] = "";
    return {{"message", std::move(message)}};
  }

  [[nodiscard]] Json chunk_choice(const chat::Delta& delta) override {
    Json news = Json::object();
    add_parts(delta, /*with_index=*/true, news);
    return {{"delta", std::move(news)}};
  }

  void add_parts(const chat::Delta& delta, bool with_index, Json& message) {
    if (std::string text = delta.reasoning() + delta.reasoning_copy; !text.empty())
      message["reasoning_content"] = std::move(text);
    if (std::string text = delta.content(); !text.empty()) message["content"] = std::move(text);
    for (const chat::Part& part : delta.parts) {
      if (part.kind != chat::Part::Kind::call) continue;
      Json& call = message["tool_calls"].emplace_back();
      if (!part.name.empty()) {
        call = {{"id", fmt::format("call_{}", random_id())}, {"type", "function"}, {"function", {{"name", part.name}}}};
        ++calls_;
      }
      call["function"]["arguments"] = part.text;
      if (with_index) call["index"] = calls_ - 1;
    }
  }

  [[nodiscard]] Json logprobs(std::span<const chat::Odds> odds) override { return {{"content", odds_by_token(odds)}}; }

  void open(std::string& out) override {
    append_chunk({{"delta", {{"role", "assistant"}, {"content", nullptr}}}}, {}, out);
  }

  int calls_ = 0;
};

class TextReply final : public OpenAiReply {
 public:
  TextReply(const Field& body, const std::string& model)
      : OpenAiReply({"cmpl", "text_completion", "text_completion"}, body, model) {}

 private:
  [[nodiscard]] Json whole_choice(const chat::Delta& output) override { return chunk_choice(output); }

  [[nodiscard]] Json chunk_choice(const chat::Delta& delta) override { return {{"text", delta.content()}}; }

  /// OpenAI's shape, and llama-server's beside it.
  [[nodiscard]] Json logprobs(std::span<const chat::Odds> odds) override {
    Json both = odds_in_columns(odds, characters_);
    both["content"] = odds_by_token(odds);
    return both;
  }

  size_t characters_ = 0;
};

}  // namespace

Call read_openai_chat(const Field& body, const std::string& model) {
  return {read_request(read_chat_conversation(body), body), std::make_unique<ChatReply>(body, model)};
}

Call read_openai_completion(const Field& body, const std::string& model) {
  return {read_request(read_prompt(body), body), std::make_unique<TextReply>(body, model)};
}

}  // namespace headway::server
