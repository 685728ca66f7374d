// llama-server's own /completion.

#include "server/dialect.h"
#include "server/odds.h"
#include "server/request_fields.h"
#include "server/timings.h"
#include "server/updates.h"

namespace headway::server {
namespace {

std::string_view stop_type(const chat::Finish& finish) {
  if (finish.cut_short()) return "limit";
  return finish.reason == chat::FinishReason::stop_string ? "word" : "eos";
}

Json with_odds(const chat::Delta& delta, Json reply) {
  if (!delta.odds.empty()) reply["completion_probabilities"] = odds_by_token(delta.odds);
  return reply;
}

class LlamaReply final : public Reply {
 public:
  LlamaReply(const Field& body, std::string model)
      : model_(std::move(model)), with_tokens_(body["return_tokens"].boolean_or(false)), updates_(body) {}

  [[nodiscard]] std::string whole(const chat::Delta& output, const chat::Finish& finish) override {
    return to_text(with_odds(
        output, {
                    {"index", 0},
                    {"content", output.content()},
                    {"tokens", with_tokens_ ? Json(output.tokens) : Json::array()},
                    {"stop", true},
                    {"model", model_},
                    {"stop_type", stop_type(finish)},
                    {"stopping_word", finish.stop_string},
                    {"truncated", finish.reason == chat::FinishReason::context_full},
                    {"tokens_predicted", finish.outcome.generated_tokens},
                    {"tokens_evaluated", finish.prompt_tokens()},
                    {"tokens_cached", finish.prompt_tokens() + std::max(finish.outcome.generated_tokens - 1, 0)},
                    {"timings", timings(finish.outcome)},
                }));
  }

  void stream(const chat::Delta& delta, std::string& out) override {
    if (updates_.skips(delta)) return;
    Json event{{"index", 0}, {"content", delta.content()}, {"tokens", delta.tokens}, {"stop", false}};
    append_event(out, to_text(with_odds(delta, updates_.added_to(std::move(event), delta, prompt_tokens()))));
  }

  void stream(const chat::Finish& finish, std::string& out) override { append_event(out, whole({}, finish)); }

 private:
  std::string model_;
  bool with_tokens_;
  Updates updates_;
};

}  // namespace

Call read_llama_completion(const Field& body, const std::string& model) {
  return {read_request(read_prompt(body), body), std::make_unique<LlamaReply>(body, model)};
}

}  // namespace headway::server
