#include "cli/flags.h"

#include <array>

#include "chat/chat_template.h"
#include "cli/values.h"

namespace headway::cli {
namespace {

using Text = std::string_view;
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

void check_one_sequence(Settings& /*settings*/, Text text) {
  if (read_count(text).value_or(1) != 1) fail("only 1 is supported; further requests wait their turn");
}

template <int kNeutral>
void check_no_penalty(Settings& /*settings*/, Text text) {
  if (read_number(text) != kNeutral) fail("penalties are not supported; leave it out, or set it to {}", kNeutral);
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
    {"-np,--parallel", "N_PARALLEL", "N", "Requests computed at once; only 1 is supported", check_one_sequence},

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

    {"-n,--predict,--n-predict", "N_PREDICT", "N", "Tokens to generate if a request sets no limit (default: -1, any)",
     set_max_tokens},
    {"--temp,--temperature", "", "X", "0 is greedy (default: the file's, else 0.8)",
     [](Settings& s, Text t) { s.chat.sampling.temperature = read_number(t); }},
    {"--top-k", "TOP_K", "N", "0 is off (default: the file's, else 40)",
     [](Settings& s, Text t) { s.chat.sampling.top_k = read_integer(t, -1); }},
    {"--top-p", "", "X", "1 is off (default: the file's, else 0.95)",
     [](Settings& s, Text t) { s.chat.sampling.top_p = read_number(t); }},
    {"--min-p", "", "X", "0 is off (default: the file's, else 0.05)",
     [](Settings& s, Text t) { s.chat.sampling.min_p = read_number(t); }},
    {"-s,--seed", "", "N", "The seed of requests that give none (default: -1, a random one each)",
     [](Settings& s, Text t) { s.chat.sampling.seed = read_seed(t); }},
    {"--chat-template-file", "CHAT_TEMPLATE_FILE", "FILE", "A Jinja template to use in place of the model's",
     [](Settings& s, Text t) { s.chat.template_file = t; }},
    {"--chat-template-kwargs", "CHAT_TEMPLATE_KWARGS", "JSON", "Variables for the chat template",
     set_template_variables},

    {"-v,--verbose", "", "", "Log more",
     [](Settings& s, Text t) { s.verbose = read_switch(t); }},

    // Those without help are there for the sake of llama-server's launch lines.
    {"--repeat-penalty", "", "X", "", check_no_penalty<1>},
    {"--presence-penalty", "", "X", "", check_no_penalty<0>},
    {"--frequency-penalty", "", "X", "", check_no_penalty<0>},
    {"-bs,--backend-sampling", "BACKEND_SAMPLING"},
    {"-fa,--flash-attn", "FLASH_ATTN", "[MODE]"},
    {"--jinja"},
    {"-cb,--cont-batching"},
    {"-kvo,--kv-offload"},
    {"-kvu,--kv-unified"},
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
