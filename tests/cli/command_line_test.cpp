#include "cli/command_line.h"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>

#include "cli/values.h"

namespace headway::cli {
namespace {

using models::LoadMode;
using Device = engine::DeviceChoice::Kind;
using Words = std::vector<std::string>;

Command parse(const std::string& line, const Environment& environment = {}) {
  std::istringstream words(line);
  return parse_command_line({std::istream_iterator<std::string>(words), {}}, environment);
}

Settings serve(const std::string& flags, const Environment& environment = {}) {
  return std::get<Settings>(parse("serve -m m.gguf " + flags, environment));
}

void expect_refusal(const std::string& line, const std::string& cause, const Environment& environment = {}) {
  try {
    parse(line, environment);
    ADD_FAILURE() << "accepted " << line;
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(cause), std::string::npos) << error.what();
  }
}

TEST(Serve, IsPrivateAndPlainByDefault) {
  const Settings settings = serve("");
  EXPECT_EQ(settings.server.host, "127.0.0.1");
  EXPECT_EQ(settings.server.port, 8080);
  EXPECT_TRUE(settings.server.cors_origins.empty());
  EXPECT_FALSE(settings.engine.ple_prefetch);
  EXPECT_FALSE(settings.engine.decode_overlap);
  EXPECT_FALSE(settings.engine.boundary_overlap);
  EXPECT_EQ(settings.aliases, Words{"m.gguf"});
}

TEST(Serve, ReadsShortFlagsAsWholeWords) {
  const Settings settings = serve("-n 7 -np 1 -ngl all -c 999 -t 3 -tb 9 -ub 64 -dev cuda1 -lzm ON -a x,y -s -1");
  EXPECT_EQ(settings.chat.max_tokens, 7);
  EXPECT_EQ(settings.engine.context, 999);
  EXPECT_EQ(settings.engine.threads, 3);
  EXPECT_EQ(settings.engine.ubatch, 64);
  EXPECT_EQ(settings.engine.device.kind, Device::cuda);
  EXPECT_EQ(settings.engine.device.index, 1);
  EXPECT_EQ(settings.engine.lazy_mode, models::LazyMode::on);
  EXPECT_EQ(settings.aliases, (Words{"x", "y"}));
  EXPECT_EQ(settings.chat.sampling.seed, chat::SamplingChoice::kRandomSeed);
}

TEST(Serve, TakesUnderscoresInNamesOnly) {
  EXPECT_EQ(serve("--top_k 5").chat.sampling.top_k, 5);
  EXPECT_EQ(serve("--chat_template_file=a_b").chat.template_file, "a_b");
}

TEST(Serve, LeavesZeroAndMinusOneToTheEngine) {
  const Settings settings = serve("-c 0 -t -1 -n -1 -np -1");
  EXPECT_FALSE(settings.engine.context || settings.engine.threads || settings.chat.max_tokens);
}

TEST(Serve, CombinesFlagsThatBearOnOneSetting) {
  EXPECT_EQ(serve("-ngl 0 -dev CUDA0").engine.device.kind, Device::cpu);
  EXPECT_EQ(serve("-ngl 0 -ngl 99").engine.device.kind, Device::automatic);
  EXPECT_EQ(serve("-b 128").engine.ubatch, 128);
  EXPECT_EQ(serve("-b 4096 -ub 1024").engine.ubatch, 1024);
}

TEST(Serve, SharesOneCacheAmongFourSequencesUnlessToldTheirNumber) {
  const auto layout = [](const std::string& flags, const Environment& environment = {}) {
    const engine::Options options = serve(flags, environment).engine;
    return std::pair(options.sequences, options.unified_cache);
  };
  EXPECT_EQ(layout(""), std::pair(4, true));
  EXPECT_EQ(layout("-np 2 -np -1"), std::pair(4, true));
  EXPECT_EQ(layout("-np 4"), std::pair(4, false));
  EXPECT_EQ(layout("-kvu -np 8"), std::pair(8, true));
  EXPECT_EQ(layout("", {{"LLAMA_ARG_N_PARALLEL", "2"}, {"LLAMA_ARG_KV_UNIFIED", "1"}}), std::pair(2, true));
  EXPECT_EQ(layout("-no-kvu", {{"LLAMA_ARG_KV_UNIFIED", "1"}}), std::pair(4, false));
}

TEST(Serve, ReadsSamplers) {
  using enum engine::SamplerKind;
  const chat::SamplingChoice choice =
      serve(
          "--repeat-last-n -1 --frequency-penalty -0.5 --typical 0.9 -l 5+1.5 -l 7-inf --samplers top-k;typ_p;temp "
          R"(--dry-sequence-breaker a --dry-sequence-breaker none --dry-sequence-breaker \n\\ --mirostat 0)",
          {{"LLAMA_ARG_PRESENCE_PENALTY", "1.5"}})
          .chat.sampling;
  EXPECT_EQ(choice.repeat_last_n, -1);
  EXPECT_EQ(choice.frequency_penalty, -0.5);
  EXPECT_EQ(choice.presence_penalty, 1.5);
  EXPECT_EQ(choice.typical_p, 0.9);
  EXPECT_EQ(choice.samplers, (std::vector{top_k, typical, temperature}));
  EXPECT_EQ(choice.dry_sequence_breakers, Words{"\n\\"});
  std::vector<std::pair<Token, double>> biases;
  for (const auto& [target, amount] : choice.logit_bias.value()) biases.emplace_back(std::get<Token>(target), amount);
  EXPECT_EQ(biases, (decltype(biases){{5, 1.5}, {7, -INFINITY}}));
  EXPECT_EQ(serve("--sampler-seq xe").chat.sampling.samplers, (std::vector{xtc, penalties}));
}

TEST(Serve, LetsTheLastWordWin) {
  EXPECT_EQ(serve("-c 1 -c 2").engine.context, 2);
  EXPECT_EQ(serve("--no-mmap --mlock").engine.load_mode, LoadMode::mlock);
  EXPECT_EQ(serve("--mlock -lm none --mlock --no-mmap").engine.load_mode, LoadMode::none);
  EXPECT_EQ(serve("", {{"LLAMA_ARG_MMAP", "0"}}).engine.load_mode, LoadMode::none);
  EXPECT_EQ(serve("-lm mmap", {{"LLAMA_ARG_MLOCK", "1"}}).engine.load_mode, LoadMode::mmap);
}

TEST(Serve, NeverReadsTheVariableOfAFlagThatIsGiven) {
  EXPECT_NO_THROW(serve("-np 1", {{"LLAMA_ARG_N_PARALLEL", "many"}}));
  EXPECT_EQ(serve("-c 9", {{"LLAMA_ARG_CTX_SIZE", "4k"}}).engine.context, 9);
  EXPECT_EQ(serve("--mlock", {{"LLAMA_ARG_LOAD_MODE", "fast"}}).engine.load_mode, LoadMode::mlock);
}

TEST(Serve, LetsNoVariableUndoAFlag) {
  EXPECT_EQ(serve("-dev CUDA0", {{"LLAMA_ARG_N_GPU_LAYERS", "0"}}).engine.device.kind, Device::cuda);
  EXPECT_EQ(serve("-ngl 0", {{"LLAMA_ARG_DEVICE", "CUDA1"}}).engine.device.kind, Device::cpu);
  EXPECT_EQ(serve("-ngl 99", {{"LLAMA_ARG_DEVICE", "CUDA1"}}).engine.device.index, 1);
  EXPECT_EQ(serve("-ub 1024", {{"LLAMA_ARG_BATCH", "128"}}).engine.ubatch, 1024);
  EXPECT_EQ(serve("-b 128", {{"LLAMA_ARG_UBATCH", "1024"}}).engine.ubatch, 128);
}

TEST(Serve, LetsNoIdleFlagOverruleOneThatActs) {
  const Settings settings = serve("--no-host", {{"LLAMA_ARG_HOST", "0.0.0.0"}});
  EXPECT_EQ(settings.server.host, "0.0.0.0");
  EXPECT_EQ(settings.overruled, Words{});
  EXPECT_EQ(serve("--host 0.0.0.0 --no-host").overruled, Words{});
}

TEST(Serve, TakesAValueThatLooksLikeAFlagAsItIs) {
  for (const std::string value : {"-x", "-ngl", "-stop", "--top_k", "--help"}) {
    EXPECT_EQ(serve("-a " + value).aliases, Words{value});
    EXPECT_EQ(serve("--reasoning_budget_message " + value + " -np 2").chat.guide.budget_message, value);
  }
  EXPECT_EQ(serve("-fa -np 2").engine.sequences, 2);
}

TEST(Serve, ReadsSwitchesFromVariables) {
  for (const char* on : {"1", "on", "TRUE", "enabled"}) {
    EXPECT_TRUE(serve("", {{"LLAMA_ARG_PLE_PREFETCH", on}}).engine.ple_prefetch);
  }
  for (const char* off : {"0", "Off", "false", "disabled", ""}) {
    EXPECT_FALSE(serve("", {{"LLAMA_ARG_DECODE_OVERLAP", off}}).engine.decode_overlap);
    EXPECT_TRUE(serve("--decode-overlap", {{"LLAMA_ARG_DECODE_OVERLAP", off}}).engine.decode_overlap);
  }
}

Words sources(const Settings& settings, Verdict verdict) {
  Words found;
  for (const auto& [source, lack] : settings.remarks) {
    if (lack.verdict == verdict) found.push_back(source);
  }
  return found;
}

TEST(Serve, NamesWhatHasNoEffect) {
  const Settings settings = serve("-fa -bs -fa on --jinja -ngl 99 -ncmoe 40 -ot exps=CPU",
                                  {{"LLAMA_ARG_NUMA", "isolate"}, {"LLAMA_ARG_NEW", "1"}, {"HOME", "/"}});
  EXPECT_EQ(sources(settings, Verdict::idle), (Words{"LLAMA_ARG_NUMA", "--backend-sampling", "--flash-attn", "--jinja",
                                                     "--n-gpu-layers", "--n-cpu-moe", "--override-tensor"}));
  EXPECT_EQ(settings.unknown_variables, Words{"LLAMA_ARG_NEW"});
}

TEST(Serve, LetsHarmlessValuesOfUnsupportedFlagsPass) {
  const Settings settings = serve(
      "--mirostat 2 --mirostat 0 --dynatemp-range 0.0 -ts 1 -sm layer -mg 0 --sleep-idle-seconds -1 "
      "--context-shift --no-context-shift",
      {{"LLAMA_ARG_EMBEDDINGS", "false"}, {"LLAMA_ARG_JINJA", "1"}});
  EXPECT_EQ(sources(settings, Verdict::idle).size(), 9);
  EXPECT_EQ(settings.remarks.size(), 9);
}

TEST(Serve, WarnsWhereOnlyAnEffectIsMissing) {
  EXPECT_EQ(sources(serve("--spec-type draft-mtp,ngram-mod --sleep-idle-seconds 9"), Verdict::missing),
            (Words{"--spec-type ngram-mod", "--sleep-idle-seconds"}));
}

TEST(Serve, DraftsIfATypeOrAHeadAsksForIt) {
  for (const char* flags : {"--spec-type draft-mtp", "--spec-type draft-mtp --spec-type ngram-mod", "-md h.gguf",
                            "--spec-type none,DRAFT-MTP"}) {
    EXPECT_TRUE(serve(flags).engine.drafting.is_on) << flags;
  }
  for (const char* flags :
       {"", "--spec-type ngram-mod", "-md h.gguf --spec-type none", "-md h.gguf --spec-draft-n-max 0"}) {
    EXPECT_FALSE(serve(flags).engine.drafting.is_on) << flags;
  }
  EXPECT_FALSE(serve("--spec-type ngram-mod", {{"LLAMA_ARG_SPEC_TYPE", "draft-mtp"}}).engine.drafting.is_on);
}

TEST(Serve, ReadsHowToDraft) {
  const Environment environment{{"LLAMA_ARG_SPEC_DRAFT_MODEL", "h.gguf"},
                                {"LLAMA_ARG_SPEC_DRAFT_N_MAX", "5"},
                                {"LLAMA_ARG_SPEC_DRAFT_N_MIN", "2"},
                                {"LLAMA_ARG_SPEC_DRAFT_P_MIN", "0.75"}};
  const engine::Drafting drafting =
      serve("--spec-draft-hnorm stream --spec-draft-adapt off", environment).engine.drafting;
  EXPECT_EQ(drafting.file, "h.gguf");
  EXPECT_EQ(std::tuple(drafting.most, drafting.least, drafting.least_probability), std::tuple(5, 2, 0.75F));
  EXPECT_TRUE(drafting.norms_streams_apart && !drafting.adapts);
  expect_refusal("serve -m m --spec-draft-p-min 75", "from 0 to 1");
}

TEST(Serve, RefusesWhatWouldChangeAnswersOrDropAProtection) {
  for (const std::string flag :
       {"--lora a", "--control-vector a", "--rope-scale 2", "--yarn-orig-ctx 4096", "--override-kv a=int:1",
        "--context-shift", "--no-jinja", "--mmproj a", "--embeddings", "--rerank", "--models-dir a", "--tools all",
        "--agent", "--mcp-servers-json {}", "--model-url a", "--rpc a", "--ssl-key-file a", "--draft-max 8"}) {
    expect_refusal("serve -m m " + flag, flag.substr(0, flag.find(' ')) + ": ");
  }
  expect_refusal("serve -m m --spec-type draft-mtp,draft-eagle3", "draft-eagle3 is not supported");
  expect_refusal("serve -m m", "LLAMA_ARG_SSL_CERT_FILE: TLS", {{"LLAMA_ARG_SSL_CERT_FILE", "a"}});
  expect_refusal("serve -m m", "LLAMA_ARG_JINJA: ", {{"LLAMA_ARG_JINJA", "off"}});
}

TEST(Serve, TakesACacheTypeForKeysAndOneForValues) {
  using enum quant::Format;
  const auto types = [](const Settings& settings) {
    return std::pair(settings.engine.cache_formats.keys, settings.engine.cache_formats.values);
  };
  EXPECT_EQ(types(serve("")), std::pair(f16, f16));
  EXPECT_EQ(types(serve("-ctk q8_0 -ctv q4_0")), std::pair(q8_0, q4_0));
  EXPECT_EQ(
      types(serve("--cache-type-k f16", {{"LLAMA_ARG_CACHE_TYPE_K", "q4_0"}, {"LLAMA_ARG_CACHE_TYPE_V", "bf16"}})),
      std::pair(f16, bf16));
  for (const std::string type : {"f32", "q4_1", "q5_0", "q5_1", "iq4_nl"}) {
    expect_refusal("serve -m m -ctv " + type, type);
    expect_refusal("serve -m m -ctk " + type, "expected one of f16, bf16, q8_0, q4_0");
  }
}

TEST(Serve, RefusesSomeFlagsOnlyOnAGpu) {
  for (const std::string flag : {"--split-mode row", "--tensor-split 3,1", "--main-gpu 1", "--no-kv-offload"}) {
    const Settings settings = serve(flag);
    EXPECT_EQ(sources(settings, Verdict::refused_on_gpu), Words{flag.substr(0, flag.find(' '))});
    EXPECT_THROW(refuse_unsupported(settings.remarks, /*on_gpu=*/true), Error) << flag;
  }
}

TEST(Serve, NamesWhatIsOverruled) {
  EXPECT_EQ(serve("--no-mmap --mlock -c 1 -c 2 -t 2 -t 2 -l 1+1 -l 2+1", {{"LLAMA_ARG_THREADS", "9"}}).overruled,
            (Words{"LLAMA_ARG_THREADS by --threads", "--no-mmap by --mlock", "--ctx-size by a later one"}));
}

TEST(Serve, IsTheCommandOfALineThatStartsWithAFlag) {
  EXPECT_EQ(std::get<Settings>(parse("-m m.gguf -c 9")).engine.context, 9);
}

TEST(Serve, TurnsReasoningFlagsIntoTemplateVariables) {
  const auto variables = [](const std::string& flags) { return serve(flags).chat.template_variables; };
  EXPECT_EQ(variables("-rea auto --reasoning-effort default"), "{}");
  EXPECT_EQ(variables(R"(-rea off --chat-template-kwargs {"enable_thinking":true,"a":1})"),
            R"({"enable_thinking":false,"a":1})");
  EXPECT_EQ(variables("--reasoning-effort Low --no-reasoning-preserve"),
            R"({"reasoning_effort":"low","preserve_thinking":false})");
  EXPECT_EQ(variables("--reasoning-effort none"), R"({"enable_thinking":false})");
}

TEST(Serve, ReadsKeysAndNeverRepeatsThem) {
  EXPECT_EQ(serve("", {{"LLAMA_API_KEY", "a, b\r"}}).server.api_keys, (Words{"a", "b"}));
  EXPECT_EQ(serve("--api-key c", {{"LLAMA_API_KEY", "a"}}).server.api_keys, Words{"c"});
  expect_refusal("serve -m m --api-key ,", "--api-key: expected a key");
  expect_refusal("serve -m m", "LLAMA_API_KEY: a key must be", {{"LLAMA_API_KEY", "two words"}});
  expect_refusal("serve -m m --apikey=secret", "--apikey is unknown");
  EXPECT_TRUE(std::get<Settings>(parse("run m.gguf --api-key secret -hft secret"))
                  .serve_line.ends_with("--api-key KEYS --hf-token TOKEN"));
}

TEST(Serve, FindsTheHubsCacheAsItsOwnLibraryDoes) {
  const auto cache = [](const Environment& environment) { return serve("", environment).hub.cache; };
  EXPECT_EQ(cache({{"HOME", "/h"}}), "/h/.cache/huggingface/hub");
  EXPECT_EQ(cache({{"HOME", "/h"}, {"XDG_CACHE_HOME", "/x"}}), "/x/huggingface/hub");
  EXPECT_EQ(cache({{"HOME", "/h"}, {"XDG_CACHE_HOME", "/x"}, {"HF_HOME", "~/f"}}), "/h/f/hub");
  EXPECT_EQ(cache({{"HF_HOME", "/f"}, {"HF_HUB_CACHE", "/c"}}), "/c");
  EXPECT_EQ(cache({}), "");
}

TEST(Run, TellsARepositoryFromAFile) {
  const auto repo = std::get<Settings>(parse("run owner/Repo-GGUF:q8_0", {{"LLAMA_ARG_MODEL", "m.gguf"}}));
  EXPECT_EQ((Words{repo.model, repo.hub.repo, repo.hub.quant}), (Words{"", "owner/Repo-GGUF", "q8_0"}));
  EXPECT_EQ(repo.aliases, Words{"owner/Repo-GGUF:q8_0"});
  for (const std::string path : {"models/missing.GGUF", "docs/flags.md", "./missing", "/missing", "a/b/c"}) {
    EXPECT_EQ(std::get<Settings>(parse("run " + path)).model, path);
  }
  for (const std::string name : {"repo", "a/b/c", "../b", "a/..", "a--b/c", "a/b?c"}) {
    expect_refusal("serve -hf " + name, "expected owner/repo");
  }
}

TEST(Serve, NamesTheMistake) {
  expect_refusal("serve", "-m");
  expect_refusal("sreve", "sreve");
  expect_refusal("serve -m", "--model");
  expect_refusal("serve -m m -xyz 1", "-xyz");
  expect_refusal("serve -m m stray", "stray");
  expect_refusal("serve -m m --ple-prefetch=0", "ple-prefetch");
  expect_refusal("serve -m m -c 4k", R"(--ctx-size "4k")");
  expect_refusal("serve -m m --port 65536", "65535");
  expect_refusal("serve -m m -np 257", "256");
  expect_refusal("serve -m m -lm fast", "mmap");
  expect_refusal("serve -m m -dev CUDA0,CUDA1", "one card");
  expect_refusal("serve -m m --top-p 2", "--top-p");
  expect_refusal("serve -m m --temp nan", "--temp");
  expect_refusal("serve -m m --repeat-penalty 0", "--repeat-penalty");
  expect_refusal("serve -m m --mirostat 2", "not supported");
  expect_refusal("serve -m m --samplers top_k;infill", "infill");
  for (const std::string bias : {"5", "-5", "5+inf", "5+nan", "a+1"})
    expect_refusal("serve -m m -l " + bias, "15043+1");
  expect_refusal("serve -m m --chat-template-kwargs [1]", "JSON object");
  expect_refusal("serve -m m", "LLAMA_ARG_PLE_PREFETCH", {{"LLAMA_ARG_PLE_PREFETCH", "maybe"}});
}

TEST(Run, TurnsOnEachSpeedUpUnlessItsVariableIsZero) {
  const auto all = std::get<Settings>(parse("run m.gguf -c 99 --decode-overlap"));
  EXPECT_TRUE(all.engine.ple_prefetch && all.engine.decode_overlap && all.engine.boundary_overlap);
  EXPECT_EQ(all.serve_line,
            "headway serve --model m.gguf --ple-prefetch --decode-boundary-overlap --ubatch-size 2048 "
            "--ctx-size 99 --decode-overlap");

  const auto one = std::get<Settings>(
      parse("run m.gguf", {{"LLAMA_ARG_PLE_PREFETCH", "0"}, {"LLAMA_ARG_DECODE_BOUNDARY_OVERLAP", "0"}}));
  EXPECT_FALSE(one.engine.ple_prefetch || one.engine.boundary_overlap);
  EXPECT_EQ(one.serve_line, "headway serve --model m.gguf --decode-overlap --ubatch-size 2048");
}

TEST(Run, LooksForADraftHeadUnlessTheUserHasChosen) {
  Settings settings = std::get<Settings>(parse("run m.gguf --spec-draft-n-max 2"));
  EXPECT_TRUE(settings.drafts_if_able);
  draft_with("my head.gguf", settings);
  EXPECT_TRUE(settings.serve_line.ends_with("-max 2 --spec-type draft-mtp --spec-draft-model 'my head.gguf'"));
  EXPECT_FALSE(std::get<Settings>(parse("run m.gguf", {{"LLAMA_ARG_SPEC_TYPE", "none"}})).drafts_if_able);
  EXPECT_FALSE(std::get<Settings>(parse("run m.gguf --spec-draft-n-max 0")).drafts_if_able);
}

TEST(Run, ChoosesLongChunksUnlessTheUserHasChosen) {
  const auto ubatch = [](const char* line, const Environment& environment = {}) {
    return std::get<Settings>(parse(line, environment)).engine.ubatch;
  };
  EXPECT_EQ(ubatch("run m.gguf"), 2048);
  EXPECT_EQ(ubatch("run m.gguf -ub 100"), 100);
  EXPECT_EQ(ubatch("run m.gguf -b 100"), 100);
  EXPECT_EQ(ubatch("run m.gguf", {{"LLAMA_ARG_UBATCH", "100"}}), 100);
  EXPECT_EQ(ubatch("run m.gguf", {{"LLAMA_ARG_BATCH", "100"}}), 100);
}

TEST(Serve, TakesSizesInMebibytesAndLeavesZeroToUs) {
  const engine::Options given =
      serve("--vram-limit 16384 --moe-expert-cache-mib 3 --moe-expert-cache-host-pinned-mb 5 -cram -1").engine;
  EXPECT_EQ(given.vram_limit, size_t{16} << 30);
  EXPECT_EQ(given.expert_cache_bytes, 3 << 20);
  EXPECT_EQ(given.pinned_expert_bytes, 5 << 20);
  EXPECT_EQ(given.cache_ram_bytes, SIZE_MAX);
  const engine::Options open = serve("--moe-expert-cache-size 0 --moe-expert-cache-host-pinned-mb 0").engine;
  EXPECT_FALSE(open.expert_cache_per_layer || open.pinned_expert_bytes || open.cpu_miss_share);
  EXPECT_EQ(serve("--moe-gpu-miss-fraction 0.75").engine.cpu_miss_share, 0.25);
  EXPECT_EQ(serve("--moe-hybrid off --moe-gpu-miss-fraction 0.75").engine.cpu_miss_share, 0);
  expect_refusal("serve -m m --moe-gpu-miss-fraction 2", "from 0 to 1");
}

TEST(Run, TakesItsModelFromAnArgumentAFlagOrAVariable) {
  const Environment environment{{"LLAMA_ARG_MODEL", "variable.gguf"}};
  EXPECT_EQ(std::get<Settings>(parse("run m.gguf", environment)).model, "m.gguf");
  EXPECT_EQ(std::get<Settings>(parse("run -m m.gguf", environment)).model, "m.gguf");
  EXPECT_EQ(std::get<Settings>(parse("run", environment)).model, "variable.gguf");
  expect_refusal("run", "no model");
}

TEST(Run, QuotesItsServeLine) {
  const auto settings = std::get<Settings>(parse_command_line({"run", "it's $HOME.gguf", "--alias=-x"}, {}));
  EXPECT_EQ(settings.serve_line, R"(headway serve --model 'it'\''s $HOME.gguf' --ple-prefetch --decode-overlap )"
                                 "--decode-boundary-overlap --ubatch-size 2048 --alias=-x");
}

TEST(Synth, ReadsItsOptions) {
  const auto options = std::get<synth::Options>(parse("synth tiny -o a --table-output b --layers 2 --random -s 5"));
  EXPECT_EQ(options.preset, "tiny");
  EXPECT_EQ(options.folder, "a");
  EXPECT_EQ(options.table_folder, "b");
  EXPECT_EQ(options.layers, 2);
  EXPECT_TRUE(options.random);
  EXPECT_EQ(options.seed, 5);
  expect_refusal("synth tiny", "--output");
}

TEST(Help, IsThatOfTheCommand) {
  EXPECT_TRUE(std::get<Notice>(parse("--version")).text.starts_with("headway 0."));
  EXPECT_NE(std::get<Notice>(parse("")).text.find("synth"), std::string::npos);
  EXPECT_NE(std::get<Notice>(parse("serve -h")).text.find("LLAMA_ARG_N_GPU_LAYERS"), std::string::npos);
}

TEST(Manual, ListsEveryFlagAndVariable) {
  std::stringstream manual;
  manual << std::ifstream("docs/flags.md").rdbuf();
  for (const Flag& flag : serve_flags()) {
    Words names = read_list(flag.names);
    if (!flag.variable.empty()) names.emplace_back(flag.variable);
    for (const std::string& name : names) EXPECT_NE(manual.str().find("`" + name + "`"), std::string::npos) << name;
  }
}

bench::Options bench_with(const std::string& flags, const Environment& environment = {}) {
  return std::get<bench::Options>(parse("bench m.gguf " + flags, environment));
}

TEST(Bench, FixesTheContextAndTheUbatch) {
  EXPECT_EQ(bench_with("").serve_flags, (Words{"--ctx-size=4608", "--ubatch-size=2048", "--parallel=1"}));
  EXPECT_EQ(bench_with("-p 10 -n 5 -c 0").serve_flags, (Words{"--ctx-size=15", "--ubatch-size=2048", "--parallel=1"}));
  const bench::Options options = bench_with("-c 9000 -ub 64 -lzm on -dev none");
  EXPECT_EQ(options.serve_flags,
            (Words{"--ctx-size=9000", "--ubatch-size=64", "--parallel=1", "--lazy-mode=on", "--device=none"}));
  EXPECT_EQ(options.engine.lazy_mode, models::LazyMode::on);
}

TEST(Bench, GivesEachStreamASequenceAndItsContext) {
  EXPECT_EQ(bench_with("-p 10 -n 5 -np 3 -kvu").serve_flags,
            (Words{"--ctx-size=45", "--ubatch-size=2048", "--parallel=3", "--kv-unified"}));
}

TEST(Bench, PassesOnTheCacheTypes) {
  EXPECT_EQ(
      bench_with("-p 10 -n 5 -ctk q8_0 -ctv q4_0").serve_flags,
      (Words{"--ctx-size=15", "--ubatch-size=2048", "--parallel=1", "--cache-type-k=q8_0", "--cache-type-v=q4_0"}));
}

TEST(Bench, GivesTheFlagsOfDraftingToItsLastSetupAlone) {
  const bench::Options options = bench_with("-md h.gguf --setups baseline,mtp");
  EXPECT_EQ(options.serve_flags, bench_with("").serve_flags);
  EXPECT_EQ(options.setups.front().flags, Words{});
  EXPECT_EQ(options.setups.back().flags.back(), "--spec-draft-model=h.gguf");
}

TEST(Bench, KeepsTheVariablesOfServeFromItsServers) {
  const Environment environment{{"CUDA_VISIBLE_DEVICES", "1"}, {"LLAMA_ARG_DECODE_OVERLAP", "1"}};
  EXPECT_EQ(bench_with("", environment).environment, Words{"CUDA_VISIBLE_DEVICES=1"});
}

TEST(Bench, ComparesFormatsWithQ8First) {
  using enum quant::Format;
  const auto options = std::get<bench::Options>(parse("bench --formats Q4_K,f16,q8_0 --rows 3,40,3 -t 2 -ngl 0"));
  EXPECT_EQ(options.device_work.formats, (std::vector{q8_0, f16, q4_k}));
  EXPECT_EQ(options.device_work.rows, (std::vector{3, 40}));
  EXPECT_EQ(options.engine.threads, 2);
  EXPECT_EQ(options.engine.device.kind, engine::DeviceChoice::Kind::cpu);
  EXPECT_EQ(std::get<bench::Options>(parse("bench --formats all")).device_work.formats.size(),
            quant::all_formats().size());
}

TEST(Bench, ProfilesAStepAndAChunkAndDraftsOnlyIfAsked) {
  const bench::Options plain = bench_with("--profile -ub 300 --peak-bandwidth 2.5");
  EXPECT_EQ(plain.device_work.rows, (std::vector{1, 300}));
  EXPECT_EQ(plain.device_work.peak_bytes, 2.5e9);
  EXPECT_FALSE(plain.engine.drafting.is_on);
  EXPECT_TRUE(bench_with("--profile --spec-draft-n-max 2").engine.drafting.is_on);
}

TEST(Bench, NamesEachMistake) {
  expect_refusal("bench --profile", "no model was given");
  expect_refusal("bench m.gguf --profile -np 4", "--parallel has no use with --profile");
  expect_refusal("bench m.gguf --profile --peak-arithmetic 0", "above 0");
  expect_refusal("bench m.gguf --lead 2", "--lead needs --profile");
  expect_refusal("bench --formats q4_k,q9", "expected all, or some of f32,");
  expect_refusal("bench --formats all -p 5", "--prompt-tokens has no use with --formats");
  expect_refusal("bench m.gguf --formats all", "--model has no use with --formats");
  expect_refusal("bench --formats all --rows 0", "--rows");
  expect_refusal("bench --formats all --matrix-width 300", "not a multiple of 256");
  expect_refusal("bench m.gguf --rows 4", "--rows needs");
  expect_refusal("bench", "no model was given");
  expect_refusal("bench m.gguf -c 4607", "less than the 4608 tokens");
  expect_refusal("bench m.gguf -n 1", "--output-tokens \"1\": expected a whole number from 2");
  expect_refusal("bench m.gguf --setups baseline,fast", "baseline,prefetch,overlap,boundary");
  expect_refusal("bench m.gguf --table hot", "cold, warm, both");
  expect_refusal("bench m.gguf --request n_probs=5", "expected a JSON object");
  expect_refusal(R"(bench m.gguf --request {"prompt":[5]})", "'prompt' must be a text");
  expect_refusal(R"(bench m.gguf --request {"n_predict":5})", "'n_predict' would change what is measured");
  expect_refusal("bench --url localhost:8080 --setups overlap", "--setups cannot change a running server");
  expect_refusal("bench m.gguf -r 0", "--repeats");
  expect_refusal("bench m.gguf -lzm maybe", "--lazy-mode");
  expect_refusal("bench m.gguf --decode-overlap", "--decode-overlap is unknown");
  expect_refusal("bench --url localhost:8080 -ub 64", "--ubatch-size cannot change a running server");
}

}  // namespace
}  // namespace headway::cli
