#include "cli/flags.h"

#include <array>

#include "base/ascii.h"
#include "chat/chat_template.h"
#include "chat/sampler_order.h"
#include "cli/keys.h"
#include "cli/values.h"
#include "hub/names.h"
#include "os/file.h"

namespace headway::cli {
namespace {

using Text = std::string_view;
using chat::SamplingChoice;
using models::LazyMode;
using models::LoadMode;

constexpr int kLongestTimeout = std::numeric_limits<int>::max() / 1000;  // poll() takes milliseconds in an int

void set_load_mode(Settings& settings, Text text) {
  settings.engine.load_mode = read_word<LoadMode>(text, {{"auto", LoadMode::mmap},
                                                         {"none", LoadMode::none},
                                                         {"mmap", LoadMode::mmap},
                                                         {"mlock", LoadMode::mlock},
                                                         {"mmap+mlock", LoadMode::mlock},
                                                         {"dio", LoadMode::none}});
}

template <LoadMode kMode>
void switch_to(Settings& settings, Text text) {
  if (read_switch(text)) settings.engine.load_mode = kMode;
}

void set_lazy_mode(Settings& settings, Text text) {
  settings.engine.lazy_mode =
      read_word<LazyMode>(text, {{"auto", LazyMode::automatic}, {"on", LazyMode::on}, {"off", LazyMode::off}});
}

quant::Format read_cache_format(Text text) {
  using enum quant::Format;
  return read_word<quant::Format>(text, {{"f16", f16}, {"bf16", bf16}, {"q8_0", q8_0}, {"q4_0", q4_0}});
}

void set_gpu_layers(Settings& settings, Text text) {
  settings.no_gpu_layers = !is_word(text, "all") && !is_word(text, "auto") && read_integer(text, -2) == 0;
  if (!settings.no_gpu_layers) settings.remarks.push_back({"--n-gpu-layers"});
}

/// Nothing for 0 or -1, which leave the choice to us.
std::optional<size_t> read_mebibytes(Text text) {
  const std::optional<int> count = read_count(text);
  return count ? std::optional(static_cast<size_t>(*count) << 20) : std::nullopt;
}

double read_fraction(Text text) {
  const double fraction = read_number(text);
  if (fraction < 0 || fraction > 1) fail("expected a number from 0 to 1");
  return fraction;
}

void add_speculation(Settings& settings, Text text) {
  constexpr Lack kNgrams{Verdict::missing, "drafting from n-grams is not supported; only speed is lost"};
  for (const std::string& type : read_list(text)) {
    if (is_word(type, "none") || is_word(type, "draft-mtp")) {
      settings.wants_drafts = !is_word(type, "none");
    } else if (is_word(type.substr(0, 6), "ngram-")) {
      settings.remarks.push_back({"--spec-type " + lower_case(type), kNgrams});
    } else {
      fail("{} is not supported; leave it out", type);
    }
  }
}

void set_draft_norm(Settings& settings, Text text) {
  settings.engine.drafting.norms_streams_apart = read_word<bool>(text, {{"whole", false}, {"stream", true}});
}

void set_cache_ram(Settings& settings, Text text) {
  const int mebibytes = read_integer(text, -1);
  settings.engine.cache_ram_bytes = mebibytes < 0 ? SIZE_MAX : static_cast<size_t>(mebibytes) << 20;
}

void set_max_tokens(Settings& settings, Text text) {
  const int count = read_integer(text, -2);  // -2 is "until the context is full", and so is -1 here
  settings.chat.max_tokens = count < 0 ? std::nullopt : std::optional(count);
}

void set_ping_interval(Settings& settings, Text text) {
  const std::chrono::duration<double> interval(read_number(text));
  settings.server.ping_interval = interval.count() > 0 ? std::optional(interval) : std::nullopt;
}

void set_template_variables(Settings& settings, Text text) {
  chat::check_template_variables(text);
  settings.chat.template_variables = text;
}

template <auto kSetting>
void set_number(Settings& settings, Text text) {
  settings.chat.sampling.*kSetting = read_number(text);
}

template <auto kSetting>
void set_integer(Settings& settings, Text text) {
  settings.chat.sampling.*kSetting = read_integer(text, -1);
}

void add_bias(Settings& settings, Text text) {
  auto& biases = settings.chat.sampling.logit_bias;
  (biases ? *biases : biases.emplace()).push_back(read_bias(text));
}

void add_breaker(Settings& settings, Text text) {
  auto& breakers = settings.chat.sampling.dry_sequence_breakers;
  if (!breakers || text == "none") breakers.emplace();
  if (text != "none") breakers->push_back(read_escaped(text));
}

void set_repo(Settings& settings, Text text) {
  const size_t colon = std::min(text.find(':'), text.size());
  settings.hub.repo = text.substr(0, colon);
  settings.hub.quant = text.substr(std::min(colon + 1, text.size()));
  if (!hub::is_repo_name(settings.hub.repo)) fail("expected owner/repo or owner/repo:quant");
  settings.model.clear();
}

void set_model(Settings& settings, Text text) {
  settings.model = text;
  settings.hub.repo.clear();
}

void set_verbosity(Settings& settings, Text text) {
  using enum log::Level;
  constexpr std::array kLevels{error, error, warning, info, debug};
  settings.log_level = kLevels.at(std::min<size_t>(read_integer(text, 0), kLevels.size() - 1));
}

void set_reasoning(Settings& settings, Text text) {
  settings.template_choice.thinking = is_word(text, "auto") ? std::nullopt : std::optional(read_switch(text));
}

void set_reasoning_format(Settings& settings, Text text) {
  using enum chat::ReasoningFormat;
  settings.chat.reasoning_format = read_word<chat::ReasoningFormat>(
      text, {{"auto", apart}, {"deepseek", apart}, {"deepseek-legacy", both}, {"none", in_content}});
}

void set_effort(Settings& settings, Text text) {
  if (!is_visible_ascii(text)) fail("expected a word, such as low");
  settings.template_choice.effort = is_word(text, "default") ? std::nullopt : std::optional(lower_case(text));
}

template <chat::Constraint::Kind kKind>
void set_constraint(Settings& settings, Text text) {
  auto& constraint = settings.chat.guide.constraint;
  if (text.empty()) return;
  if (constraint && constraint->kind != kKind) fail("a grammar and a JSON schema cannot both apply");
  constraint = {kKind, std::string(text)};
}

template <chat::Constraint::Kind kKind>
void set_constraint_file(Settings& settings, Text path) {
  const std::string text = os::read_text(path, chat::kMaxConstraintBytes);
  if (text.empty()) fail("the file is empty");
  set_constraint<kKind>(settings, text);
}

// clang-format off
constexpr auto kFlags = std::to_array<Flag>({
    {"-m,--model", "MODEL", "FILE", "The GGUF file, or its first shard", set_model},
    {"-hf,-hfr,--hf-repo", "HF_REPO", "OWNER/REPO[:QUANT]", "A model on Hugging Face (default quantisation: Q4_K_M)",
     set_repo},
    {"-hff,--hf-file", "HF_FILE", "FILE", "The file in that repository, in place of a quantisation",
     [](Settings& s, Text t) { s.hub.file = t; }},
    {"-hft,--hf-token", "", "TOKEN", "The token for Hugging Face (default: HF_TOKEN, else that of `hf auth login`)",
     [](Settings& s, Text t) { s.hub.token = t; }},
    {"--offline", "OFFLINE", "", "Take a Hugging Face model from the cache, and make no request",
     [](Settings& s, Text t) { s.hub.offline |= read_switch(t); }},
    {"-a,--alias", "ALIAS", "NAMES", "The model's name in the API (default: its path)",
     [](Settings& s, Text t) { s.aliases = read_list(t); }},
    {"--host", "HOST", "HOST", "The address to listen on (default: 127.0.0.1)",
     [](Settings& s, Text t) { s.server.host = t; }},
    {"--port", "PORT", "N", "The port, or 0 for any free one (default: 8080)",
     [](Settings& s, Text t) { s.server.port = read_integer(t, 0, 65535); }},
    {"--api-key", "LLAMA_API_KEY", "KEYS", "Keys, separated by commas, of which a request needs one",
     [](Settings& s, Text t) { s.server.api_keys = read_keys(t); }},
    {"--api-key-file", "API_KEY_FILE", "FILE", "More keys, one on each line",
     [](Settings& s, Text t) { s.keys_from_file = read_key_file(t); }},
    {"--cors-origins", "CORS_ORIGINS", "ORIGINS", "Web pages that may use the server, or * for all (default: none)",
     [](Settings& s, Text t) { s.server.cors_origins = read_list(t); }},
    {"--sse-ping-interval", "SSE_PING_INTERVAL", "SECONDS",
     "Silence after which a stream is sent a comment, or -1 for never (default: 30)", set_ping_interval},
    {"-to,--timeout", "TIMEOUT", "SECONDS", "How long a client may stall in sending or reading (default: 60)",
     [](Settings& s, Text t) { s.server.timeout = std::chrono::seconds(read_integer(t, 1, kLongestTimeout)); }},
    {"--slots", "ENDPOINT_SLOTS", "", "Serve /slots (default: on)",
     [](Settings& s, Text t) { s.server.with_slots = read_switch(t); }},
    {"--no-slots", "", "", "The opposite",
     [](Settings& s, Text) { s.server.with_slots = false; }},
    {"--webui,--ui", "UI", "", "Serve the page at / (default: on)",
     [](Settings& s, Text t) { s.server.with_page = read_switch(t); }},
    {"--no-webui,--no-ui", "", "", "The opposite",
     [](Settings& s, Text) { s.server.with_page = false; }},

    {"-dev,--device", "DEVICE", "DEVICE", "CUDA0, CUDA1, ..., or none for the CPU (default: auto)",
     [](Settings& s, Text t) { s.engine.device = read_device(t); }},
    {"-ngl,--gpu-layers,--n-gpu-layers", "N_GPU_LAYERS", "N", "0 runs on the CPU; other values have nothing to do",
     set_gpu_layers},
    {"-c,--ctx-size", "CTX_SIZE", "N", "Tokens of context (default: the model's own, or what fits)",
     [](Settings& s, Text t) { s.engine.context = read_count(t); }},
    {"-fit,--fit", "FIT", "[MODE]", "off keeps the model's own context, even if it does not fit (default: on)",
     [](Settings& s, Text t) { s.fit_context = read_switch(t); }},
    {"-ub,--ubatch-size", "UBATCH", "N", "Prompt tokens in one pass (default: 512, or 2048 under run)",
     [](Settings& s, Text t) { s.engine.ubatch = read_integer(t, 1); }},
    {"-b,--batch-size", "BATCH", "N", "A ceiling on --ubatch-size",
     [](Settings& s, Text t) { s.batch = read_integer(t, 1); }},
    {"-t,--threads", "THREADS", "N", "CPU workers (default: one for each core)",
     [](Settings& s, Text t) { s.engine.threads = read_count(t, kMaxThreads); }},
    {"-np,--parallel", "N_PARALLEL", "N", "Requests computed at once, which divide the context (default: 4, with -kvu)",
     [](Settings& s, Text t) { s.parallel = read_count(t, engine::kMaxSequences); }},
    {"-kvu,--kv-unified", "KV_UNIFIED", "", "Let any request use the whole context (default: on unless -np is given)",
     [](Settings& s, Text t) { s.unified_cache = read_switch(t); }},
    {"-no-kvu,--no-kv-unified", "", "", "Give each request an equal share of the context",
     [](Settings& s, Text) { s.unified_cache = false; }},
    {"-ctk,--cache-type-k", "CACHE_TYPE_K", "TYPE", "How keys are cached: f16, bf16, q8_0 or q4_0 (default: f16)",
     [](Settings& s, Text t) { s.engine.cache_formats.keys = read_cache_format(t); }},
    {"-ctv,--cache-type-v", "CACHE_TYPE_V", "TYPE", "The same for values",
     [](Settings& s, Text t) { s.engine.cache_formats.values = read_cache_format(t); }},
    {"--vram-limit", "VRAM_LIMIT", "MIB",
     "The most to take of the card, the CUDA context included (default: all that is free)",
     [](Settings& s, Text t) { s.engine.vram_limit = read_mebibytes(t); }},
    {"-fitt,--fit-target", "FIT_TARGET", "MIB", "VRAM to leave free for other programs (default: 0)",
     [](Settings& s, Text t) { s.engine.vram_margin = read_mebibytes(t).value_or(0); }},
    {"--moe-expert-cache-size", "MOE_EXPERT_CACHE_SIZE", "N",
     "Experts of each layer to keep on the card (default: as many as fit)",
     [](Settings& s, Text t) { s.engine.expert_cache_per_layer = read_count(t); }},
    {"--moe-expert-cache-mib", "MOE_EXPERT_CACHE_MIB", "MIB", "The same as a size",
     [](Settings& s, Text t) { s.engine.expert_cache_bytes = read_mebibytes(t); }},
    {"--moe-expert-cache-host-pinned-mb", "MOE_EXPERT_CACHE_HOST_PINNED_MB", "MIB",
     "The most RAM to pin for experts (default: all that they need, if RAM holds them)",
     [](Settings& s, Text t) { s.engine.pinned_expert_bytes = read_mebibytes(t); }},
    {"--moe-hybrid", "", "MODE", "off keeps the CPU out of missed experts (default: on)",
     [](Settings& s, Text t) { s.cpu_shares_misses = read_switch(t); }},
    {"--moe-gpu-miss-fraction", "", "X", "The share of a missed expert that the GPU multiplies (default: measured)",
     [](Settings& s, Text t) { s.engine.cpu_miss_share = 1 - read_fraction(t); }},

    {"-lm,--load-mode", "LOAD_MODE", "MODE", "mmap, mlock, or none to read weights into RAM (default: mmap)",
     set_load_mode},
    {"--mmap", "MMAP", "", "The same as --load-mode mmap",
     [](Settings& s, Text t) { s.engine.load_mode = read_switch(t) ? LoadMode::mmap : LoadMode::none; }},
    {"--no-mmap", "NO_MMAP", "", "The same as --load-mode none", switch_to<LoadMode::none>},
    {"-dio,--direct-io", "DIO", "", "The same as --load-mode none", switch_to<LoadMode::none>},
    {"--mlock", "MLOCK", "", "The same as --load-mode mlock", switch_to<LoadMode::mlock>},
    {"-lzm,--lazy-mode", "LAZY_MODE", "MODE", "Leave the PLE table in its file: on, off, or auto (on above 4 GiB)",
     set_lazy_mode},
    {"--ple-prefetch", "PLE_PREFETCH", "", "Ask for a lazy table's pages before reading their rows",
     [](Settings& s, Text t) { s.engine.ple_prefetch = read_switch(t); }},
    {"--decode-overlap", "DECODE_OVERLAP", "", "Queue the next step while the host handles the last token",
     [](Settings& s, Text t) { s.engine.decode_overlap = read_switch(t); }},
    {"--decode-boundary-overlap", "DECODE_BOUNDARY_OVERLAP", "",
     "With --decode-overlap, prepare a step's new graph while earlier steps run",
     [](Settings& s, Text t) { s.engine.boundary_overlap = read_switch(t); }},
    {"--spec-type", "SPEC_TYPE", "TYPES", "draft-mtp drafts tokens with the model's MTP head (default: none)",
     add_speculation},
    {"-md,--model-draft,--spec-draft-model", "SPEC_DRAFT_MODEL", "FILE",
     "Draft with the head in this file (default: the model's own, or an mtp-*.gguf beside it)",
     [](Settings& s, Text t) { s.engine.drafting.file = t; }},
    {"--spec-draft-n-max", "SPEC_DRAFT_N_MAX", "N", "The most drafts in a step, up to 7 (default: 3)",
     [](Settings& s, Text t) { s.engine.drafting.most = read_integer(t, 0); }},
    {"--spec-draft-n-min", "SPEC_DRAFT_N_MIN", "N", "The fewest that are worth checking (default: 0)",
     [](Settings& s, Text t) { s.engine.drafting.least = read_integer(t, 0); }},
    {"--draft-p-min,--spec-draft-p-min", "SPEC_DRAFT_P_MIN", "X",
     "Stop before a draft that the head rates lower (default: 0, or 0.1 with an expert cache)",
     [](Settings& s, Text t) { s.engine.drafting.least_probability = static_cast<float>(read_fraction(t)); }},
    {"--spec-draft-adapt", "", "MODE", "off drafts the most in every step, whether it pays or not (default: on)",
     [](Settings& s, Text t) { s.engine.drafting.adapts = read_switch(t); }},
    {"--spec-draft-hnorm", "", "FORM", "How Flash Next's head norms its input: whole, or stream (default: whole)",
     set_draft_norm},

    {"-n,--predict,--n-predict", "N_PREDICT", "N", "Tokens to generate if a request sets no limit (default: -1, any)",
     set_max_tokens},
    {"--temp,--temperature", "TEMPERATURE", "X", "0 is greedy (default: the file's, else 0.8)",
     set_number<&SamplingChoice::temperature>},
    {"--top-k", "TOP_K", "N", "0 is off (default: the file's, else 40)", set_integer<&SamplingChoice::top_k>},
    {"--top-p", "TOP_P", "X", "1 is off (default: the file's, else 0.95)", set_number<&SamplingChoice::top_p>},
    {"--min-p", "MIN_P", "X", "0 is off (default: the file's, else 0.05)", set_number<&SamplingChoice::min_p>},
    {"--repeat-last-n", "", "N", "Tokens that the penalties look at, or -1 for all (default: the file's, else 64)",
     set_integer<&SamplingChoice::repeat_last_n>},
    {"--repeat-penalty", "REPEAT_PENALTY", "X", "1 is off (default: the file's, else 1)",
     set_number<&SamplingChoice::repeat_penalty>},
    {"--presence-penalty", "PRESENCE_PENALTY", "X", "0 is off (default: 0)",
     set_number<&SamplingChoice::presence_penalty>},
    {"--frequency-penalty", "FREQUENCY_PENALTY", "X", "0 is off (default: 0)",
     set_number<&SamplingChoice::frequency_penalty>},
    {"-l,--logit-bias", "", "ID+X", "Add to a token's logit, as in 15043+1 or 15043-inf; may be repeated", add_bias},
    {"--ignore-eos", "", "", "Ban the tokens that end a text",
     [](Settings& s, Text) { s.chat.sampling.ignore_eos = true; }},
    {"--top-nsigma,--top-n-sigma", "", "X", "0 or less is off (default: -1)", set_number<&SamplingChoice::top_n_sigma>},
    {"--typical,--typical-p", "", "X", "1 is off (default: 1)", set_number<&SamplingChoice::typical_p>},
    {"--xtc-probability", "", "X", "0 is off (default: the file's, else 0)",
     set_number<&SamplingChoice::xtc_probability>},
    {"--xtc-threshold", "", "X", "Above 0.5 is off (default: the file's, else 0.1)",
     set_number<&SamplingChoice::xtc_threshold>},
    {"--dry-multiplier", "", "X", "0 is off (default: 0)", set_number<&SamplingChoice::dry_multiplier>},
    {"--dry-base", "", "X", "DRY's growth with each repeated token (default: 1.75)",
     set_number<&SamplingChoice::dry_base>},
    {"--dry-allowed-length", "", "N", "The longest repeat that DRY lets pass (default: 2)",
     set_integer<&SamplingChoice::dry_allowed_length>},
    {"--dry-penalty-last-n", "", "N", "Tokens that DRY looks at, or -1 for all (default: 64)",
     set_integer<&SamplingChoice::dry_penalty_last_n>},
    {"--dry-sequence-breaker", "", "TEXT", R"(Ends a repeat; may be repeated, or none (default: \n : " *))",
     add_breaker},
    {"--samplers", "", "NAMES", "The samplers in order, as in 'top_k;temperature' (default: the file's, else all)",
     [](Settings& s, Text t) { s.chat.sampling.samplers = chat::order_from_list(t); }},
    {"--sampler-seq,--sampling-seq", "", "LETTERS", "The same in letters (default: edskypmxt)",
     [](Settings& s, Text t) { s.chat.sampling.samplers = chat::order_from_letters(t); }},
    {"-s,--seed", "", "N", "The seed of requests that give none (default: -1, a random one each)",
     [](Settings& s, Text t) { s.chat.sampling.seed = read_seed(t); }},
    {"--cache-prompt", "CACHE_PROMPT", "", "Continue from an earlier request's state (default: on)",
     [](Settings& s, Text t) { s.chat.reuse_prefix = read_switch(t); }},
    {"--no-cache-prompt", "", "", "The opposite",
     [](Settings& s, Text) { s.chat.reuse_prefix = false; }},
    {"-cram,--cache-ram", "CACHE_RAM", "MIB", "RAM for idle conversations and checkpoints, or -1 for any (default: 8192)",
     set_cache_ram},
    {"-ctxcp,--swa-checkpoints,--ctx-checkpoints", "CTX_CHECKPOINTS", "N", "Checkpoints of a request (default: 32)",
     [](Settings& s, Text t) { s.engine.checkpoints = read_integer(t, 0); }},
    {"-cms,--checkpoint-min-step", "CHECKPOINT_MIN_SPACING_NT", "N",
     "Tokens between checkpoints within a long prompt (default: 8192)",
     [](Settings& s, Text t) { s.engine.checkpoint_step = read_integer(t, 0); }},
    {"--chat-template-file", "CHAT_TEMPLATE_FILE", "FILE", "A Jinja template to use in place of the model's",
     [](Settings& s, Text t) { s.chat.template_file = t; }},
    {"--chat-template-kwargs", "CHAT_TEMPLATE_KWARGS", "JSON", "Variables for the chat template",
     set_template_variables},
    {"-rea,--reasoning", "REASONING", "[MODE]", "on, off, or auto for the template's choice (default: auto)",
     set_reasoning},
    {"--reasoning-effort", "REASONING_EFFORT", "LEVEL", "A level that the template knows, or none", set_effort},
    {"--reasoning-format", "THINK", "FORMAT",
     "deepseek, none to leave the reasoning in the content, or deepseek-legacy for both (default: auto)", set_reasoning_format},
    {"--reasoning-budget", "THINK_BUDGET", "N", "Close the reasoning by force after N tokens (default: -1, never)",
     [](Settings& s, Text t) { s.chat.guide.reasoning_budget = read_integer(t, chat::kNoBudget); }},
    {"--reasoning-budget-message", "THINK_BUDGET_MESSAGE", "TEXT", "Ends a reasoning that is closed by force",
     [](Settings& s, Text t) { s.chat.guide.budget_message = t; }},
    {"--reasoning-preserve", "REASONING_PRESERVE", "", "Keep earlier turns' reasoning (default: the template's choice)",
     [](Settings& s, Text t) { s.template_choice.preserve_thinking = read_switch(t); }},
    {"--no-reasoning-preserve", "", "", "The opposite",
     [](Settings& s, Text) { s.template_choice.preserve_thinking = false; }},
    {"--grammar", "", "TEXT", "A GBNF grammar for every answer whose request has no constraint",
     set_constraint<chat::Constraint::Kind::grammar>},
    {"--grammar-file", "", "FILE", "The same, from a file", set_constraint_file<chat::Constraint::Kind::grammar>},
    {"-j,--json-schema", "", "JSON", "A JSON schema for every answer whose request has no constraint",
     set_constraint<chat::Constraint::Kind::json_schema>},
    {"-jf,--json-schema-file", "", "FILE", "The same, from a file",
     set_constraint_file<chat::Constraint::Kind::json_schema>},

    {"-v,--log-verbose,--verbose", "", "", "Log more",
     [](Settings& s, Text) { s.log_level = log::Level::debug; }},
    {"-lv,--log-verbosity,--verbosity", "LOG_VERBOSITY", "N", "1 logs errors, 2 warnings too, 4 all (default: 3)",
     set_verbosity},
    {"--log-file", "LOG_FILE", "FILE", "Also add the log to this file",
     [](Settings& s, Text t) { s.log_file = t; }},
});
// clang-format on

}  // namespace

std::span<const Flag> serve_flags() {
  static const std::vector<Flag> all = [] {
    std::vector<Flag> flags(kFlags.begin(), kFlags.end());
    std::ranges::copy(inert_flags(), std::back_inserter(flags));
    return flags;
  }();
  return all;
}

}  // namespace headway::cli
