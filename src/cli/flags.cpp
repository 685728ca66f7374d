#include "cli/flags.h"

#include <array>

#include "chat/chat_template.h"
#include "chat/sampler_order.h"
#include "cli/values.h"

namespace headway::cli {
namespace {

using Text = std::string_view;
using chat::SamplingChoice;
using models::LazyMode;
using models::LoadMode;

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

void set_gpu_layers(Settings& settings, Text text) {
  settings.no_gpu_layers = !is_word(text, "all") && !is_word(text, "auto") && read_integer(text, -2) == 0;
  if (!settings.no_gpu_layers) settings.idle_flags.emplace_back("--n-gpu-layers");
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

template <int kNeutral>
void require_neutral(Settings& /*settings*/, Text text) {
  if (read_number(text) != kNeutral) fail("that sampler is not supported; leave it out, or set it to {}", kNeutral);
}

// clang-format off
constexpr auto kFlags = std::to_array<Flag>({
    {"-m,--model", "MODEL", "FILE", "The GGUF file, or its first shard",
     [](Settings& s, Text t) { s.model = t; }},
    {"-a,--alias", "ALIAS", "NAMES", "The model's name in the API (default: its path)",
     [](Settings& s, Text t) { s.aliases = read_list(t); }},
    {"--host", "HOST", "HOST", "The address to listen on (default: 127.0.0.1)",
     [](Settings& s, Text t) { s.server.host = t; }},
    {"--port", "PORT", "N", "The port, or 0 for any free one (default: 8080)",
     [](Settings& s, Text t) { s.server.port = read_integer(t, 0, 65535); }},
    {"--cors-origins", "CORS_ORIGINS", "ORIGINS", "Web pages that may use the server, or * for all (default: none)",
     [](Settings& s, Text t) { s.server.cors_origins = read_list(t); }},
    {"--sse-ping-interval", "SSE_PING_INTERVAL", "SECONDS",
     "Silence after which a stream is sent a comment, or -1 for never (default: 30)", set_ping_interval},

    {"-dev,--device", "DEVICE", "DEVICE", "CUDA0, CUDA1, ..., or none for the CPU (default: auto)",
     [](Settings& s, Text t) { s.engine.device = read_device(t); }},
    {"-ngl,--gpu-layers,--n-gpu-layers", "N_GPU_LAYERS", "N", "0 runs on the CPU; other values have nothing to do",
     set_gpu_layers},
    {"-c,--ctx-size", "CTX_SIZE", "N", "Tokens of context (default: the model's own, or what fits)",
     [](Settings& s, Text t) { s.engine.context = read_count(t); }},
    {"-ub,--ubatch-size", "UBATCH", "N", "Prompt tokens in one pass (default: 512)",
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
    {"--chat-template-file", "CHAT_TEMPLATE_FILE", "FILE", "A Jinja template to use in place of the model's",
     [](Settings& s, Text t) { s.chat.template_file = t; }},
    {"--chat-template-kwargs", "CHAT_TEMPLATE_KWARGS", "JSON", "Variables for the chat template",
     set_template_variables},

    {"-v,--verbose", "", "", "Log more",
     [](Settings& s, Text t) { s.verbose = read_switch(t); }},

    // Those without help are there for the sake of llama-server's launch lines.
    {"--mirostat", "", "N", "", require_neutral<0>},
    {"--dynatemp-range", "", "X", "", require_neutral<0>},
    {"--adaptive-target", "", "X", "", require_neutral<-1>},
    {"--mirostat-lr", "", "X"},
    {"--mirostat-ent", "", "X"},
    {"--dynatemp-exp", "", "X"},
    {"--adaptive-decay", "", "X"},
    {"--metrics", "ENDPOINT_METRICS"},
    {"-bs,--backend-sampling", "BACKEND_SAMPLING"},
    {"-fa,--flash-attn", "FLASH_ATTN", "[MODE]"},
    {"--jinja"},
    {"-cb,--cont-batching"},
    {"-kvo,--kv-offload"},
    {"--no-context-shift"},
    {"--no-warmup"},
    {"--offline"},
    {"--no-ui,--no-webui"},
    {"--no-mmproj"},
    {"--no-mmproj-offload"},
    {"-tb,--threads-batch", "", "N"},
    {"--threads-http", "", "N"},
    {"--prio", "", "N"},
    {"--poll", "", "N"},
    {"--log-colors", "", "MODE"},
});
// clang-format on

}  // namespace

std::span<const Flag> serve_flags() { return kFlags; }

}  // namespace headway::cli
