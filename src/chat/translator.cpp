#include "chat/translator.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/log.h"
#include "gguf/metadata.h"
#include "os/file.h"

namespace headway::chat {
namespace {

constexpr std::string_view kNoChat =
    "the model file has no usable chat template; for chat, start the server with --chat-template-file";

std::string read_template(const std::filesystem::path& path) {
  constexpr size_t kMaxBytes = 1 << 20;
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const os::File file(path);
  if (file.size() > kMaxBytes) fail("{} is too large for a chat template (over 1 MiB)", path.string());
  std::string source(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(source)));
  if (source.starts_with(kByteOrderMark)) source.erase(0, kByteOrderMark.size());
  return source;
}

std::optional<ChatTemplate> load_template(const gguf::Metadata& metadata, const Defaults& defaults,
                                          const Codec& codec) {
  const auto& file = defaults.template_file;
  const auto source = file ? read_template(*file) : metadata.find<std::string>("tokenizer.chat_template");
  try {
    if (source) return ChatTemplate(*source, defaults.template_variables, codec);
  } catch (const text::jinja::TemplateError& error) {
    if (file) fail("{}: {}", file->string(), error.what());
    log::warning("chat template: {}", error.what());
  }
  log::warning("{}", kNoChat);
  return std::nullopt;
}

}  // namespace

Translator::Translator(const gguf::Metadata& metadata, const Defaults& defaults)
    : codec_(metadata),
      template_(load_template(metadata, defaults, codec_)),
      sampling_(defaults.sampling.over(SamplingChoice::recommended_by(metadata))),
      max_tokens_(defaults.max_tokens) {
  const ops::Sampling sampling = sampling_.resolve();
  log::info("sampling defaults: temperature {}, top-k {}, top-p {}, min-p {}", sampling.temperature, sampling.top_k,
            sampling.top_p, sampling.min_p);
  if (const auto keys = unsupported_sampling_keys(metadata); !keys.empty()) {
    log::warning("ignoring the model file's unsupported sampling settings: {}", fmt::join(keys, ", "));
  }
}

Job Translator::translate(const Request& request, int context) const {
  const ops::Sampling sampling = request.sampling.over(sampling_).resolve();
  std::vector<ops::Scored> biases;
  if (request.ignore_end_of_text) {
    for (const Token token : codec_.end_tokens()) biases.push_back({token, -INFINITY});
  }
  Prompt prompt = prompt_for(request.input, context);
  return {
      .request = {.prompt = std::move(prompt.tokens),
                  .max_tokens = request.max_tokens ? request.max_tokens : max_tokens_,
                  .sampling = sampling,
                  .reuse_prefix = request.reuse_prefix,
                  .biases = std::move(biases)},
      .decoder = OutputDecoder(codec_, request.stops, prompt.section),
  };
}

Prompt Translator::prompt_for(const Input& input, int context) const {
  // Counting on past the context tells a client that is a little over just how much to cut.
  const size_t limit = 2 * static_cast<size_t>(context);
  try {
    if (const auto* raw = std::get_if<RawPrompt>(&input)) return {codec_.encode(*raw, limit)};
    if (!template_) fail<engine::InvalidRequest>("{}", kNoChat);
    return template_->prompt(std::get<Conversation>(input), limit);
  } catch (const text::TooManyTokens&) {
    throw engine::PromptTooLong(limit + 1, context, engine::PromptTooLong::Count::at_least);
  }
}

}  // namespace headway::chat
