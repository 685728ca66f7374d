#include "cli/command_line.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <tuple>

#include "bench/protocol.h"
#include "cli/bench_options.h"
#include "cli/values.h"
#include "os/limits.h"

namespace headway::cli {
namespace {

/// Such as `-ngl`. CLI11 would read it as `-n gl`, so it never sees one.
bool is_short_word(std::string_view name) {
  return name.size() > 2 && name[0] == '-' && std::isalpha(static_cast<unsigned char>(name[1])) != 0;
}

[[noreturn]] void refuse_argument(std::string_view argument) {
  // What follows an equals sign may be a key.
  fail("{} is unknown or not supported; see --help", argument.substr(0, argument.find('=')));
}

/// The flag of `serve` that has this among its names, or null.
const Flag* find_flag(std::string_view name) {
  const auto is_meant = [&](const Flag& flag) { return std::ranges::count(read_list(flag.names), name) > 0; };
  const auto flag = std::ranges::find_if(serve_flags(), is_meant);
  return flag != serve_flags().end() ? &*flag : nullptr;
}

/// Rewrites llama-server's spellings, `-ngl` and `--top_k`, as CLI11 knows them.
void respell(std::string& argument) {
  if (argument.starts_with("--")) std::replace(argument.begin(), std::ranges::find(argument, '='), '_', '-');
  if (!is_short_word(argument)) return;
  const Flag* flag = find_flag(argument);
  if (flag == nullptr) refuse_argument(argument);
  argument = flag->name();
}

bool is_secret_flag(std::string_view name) {
  const Flag* flag = find_flag(name);
  return flag != nullptr && flag->is_secret();
}

/// A value is taken as it is, whatever it begins with.
void respell_all(std::span<std::string> arguments) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    respell(arguments[index]);
    const Flag* flag = find_flag(arguments[index]);
    if (flag != nullptr && !flag->value.empty() && !flag->value_is_optional()) ++index;
  }
}

/// A stray word after a key is likely to be another, so it is not repeated.
[[noreturn]] void refuse_extra(std::span<const std::string> arguments, const std::string& extra) {
  std::string_view last_flag;
  for (const std::string_view argument : arguments) {
    if (argument == extra && !extra.starts_with("--") && is_secret_flag(last_flag)) {
      fail("{} takes one value, without spaces; see --help", last_flag);
    }
    if (argument.starts_with("--")) last_flag = argument.substr(0, argument.find('='));
  }
  refuse_argument(extra);
}

void add_flag(CLI::App& command, const Flag& flag, std::vector<Choice>& choices, bool with_variable) {
  std::vector<std::string> names;
  std::vector<std::string> other_spellings;
  for (const std::string& name : read_list(flag.names)) (is_short_word(name) ? other_spellings : names).push_back(name);
  if (with_variable && !flag.variable.empty()) other_spellings.push_back(variable_of(flag));
  std::string help(flag.help);
  if (!other_spellings.empty()) help += fmt::format(" [{}]", fmt::join(other_spellings, ", "));

  const std::string joined = fmt::to_string(fmt::join(names, ","));
  const auto choose = [&choices, &flag](const std::string& value) { choices.push_back({&flag, value}); };
  CLI::Option* option = nullptr;
  if (flag.value.empty()) {
    option = command.add_flag_callback(joined, [choose] { choose("1"); }, help)->disable_flag_override();
  } else {
    option = command.add_option_function<std::string>(joined, choose, help)->type_name(std::string(flag.value));
  }
  if (flag.value_is_optional()) option->expected(0, 1);
  if (!flag.acts()) option->group("");  // hides it
  option->trigger_on_parse();           // keeps the order
}

CLI::App* add_server_command(CLI::App& app, const std::string& name, const std::string& help,
                             std::vector<Choice>& choices) {
  CLI::App* command = app.add_subcommand(name, help);
  for (const Flag& flag : serve_flags()) add_flag(*command, flag, choices, /*with_variable=*/true);
  return command;
}

CLI::App* add_synth_command(CLI::App& app, synth::Options& options) {
  CLI::App* command = app.add_subcommand("synth", "Write a stand-in model with a real model's geometry");
  options.threads = os::usable_cores();
  command->add_option("PRESET", options.preset, fmt::to_string(fmt::join(synth::preset_names(), ", ")))->required();
  command->add_option("-o,--output", options.folder, "The folder to write to")->type_name("DIR")->required();
  command->add_option("--table-output", options.table_folder, "Another folder for the PLE table")->type_name("DIR");
  command->add_option("--layers", options.layers, "The number of layers, in place of the preset's");
  command->add_flag("--random", options.random, "Let every layer move the logits, for tests");
  CLI::Option* head = command->add_option("--mtp", options.acceptance, "Add a draft head with this acceptance, 0 to 1");
  head->type_name("X");
  command->add_flag("--mtp-only", options.head_only, "Write the draft head alone")->needs(head);
  command->add_flag("--mtp-self-contained", options.self_contained_head, "Give the head its own embedding and output")
      ->needs(head);
  command->add_option("-s,--seed", options.seed, "The seed of the weights (default: 0)");
  command->add_option("-t,--threads", options.threads, "Writers (default: one for each core)")
      ->check(CLI::Range(1, kMaxThreads));
  return command;
}

CLI::App* add_bench_command(CLI::App& app, bench::Options& options, std::vector<Choice>& choices) {
  CLI::App* command = app.add_subcommand("bench", "Measure which speed-ups pay on this machine");
  bench::Workload& workload = options.workload;
  const auto add_value = [&](const std::string& name, const std::string& type, const std::string& help, auto read) {
    const auto read_or_blame = [name, read](const std::string& text) {
      try {
        read(text);
      } catch (const Error& error) {
        fail("{} {:?}: {}", read_list(name).back(), text, error.what());
      }
    };
    return command->add_option_function<std::string>(name, read_or_blame, help)->type_name(type)->trigger_on_parse();
  };
  const auto add_number = [&](const std::string& name, auto& number, const std::string& help, int least, int most) {
    return add_value(name, "N", fmt::format("{} (default: {})", help, number),
                     [&number, least, most](const std::string& text) { number = read_integer(text, least, most); });
  };
  command->add_option("MODEL,-m,--model", options.model, "The GGUF file, or its first shard")->type_name("FILE");
  command->add_option("--url", options.url, "Measure this running server, and start none")->type_name("URL");
  command->add_option("-o,--output", options.folder, "The folder for the JSON file and the page (default: this one)")
      ->type_name("DIR");
  add_number("-p,--prompt-tokens", workload.prompt_tokens, "The length of a prompt", 1, bench::kMaxPromptTokens);
  add_number("-n,--output-tokens", workload.output_tokens, "Tokens to generate", 2, bench::kMaxOutputTokens);
  add_number("-r,--repeats", workload.repeats, "Turns for each setup", 1, bench::kMaxRepeats);
  add_number("-s,--seed", workload.seed, "The seed of prompts and sampling", 0, std::numeric_limits<int>::max());
  command->add_flag("--sampled", workload.also_sampled, "Measure sampled requests as well as greedy ones");
  add_value("--request", "JSON", "Also measure requests with these fields added; may be repeated",
            [&workload](const std::string& text) {
              bench::check_fields(text);
              workload.variants.push_back(text);
            });
  add_number("--parallel,--streams", workload.streams, "Requests sent at once [-np]", 1, engine::kMaxSequences);
  add_value("--setups", "NAMES", fmt::format("Which to run, and in what order (default: {})", setup_names()),
            [&options](const std::string& text) { options.setups = read_setups(text); });
  add_value(
      "--table", "STATE", "Meet a lazy table cold, warm, both or as-is (default: both)",
      [&workload](const std::string& text) {
        std::tie(workload.cold, workload.warm) = read_word<std::pair<bool, bool>>(
            text,
            {{"cold", {true, false}}, {"warm", {false, true}}, {"both", {true, true}}, {"as-is", {false, false}}});
      });

  bench::DeviceWork& work = options.device_work;
  command->add_flag("--profile", work.profiles, "Time each kind of stage in the model's passes, without a server");
  add_value("--formats", "NAMES", "Time a large product in these block formats, or in all, and no model",
            [&work](const std::string& text) { work.formats = read_formats(text); });
  add_value("--rows", "LIST", "Rows of those passes (default: 1 and the ubatch) or products (default: 1,4,16,512)",
            [&work](const std::string& text) { work.rows = read_row_counts(text); });
  add_number("--matrix-mib", work.matrix.mebibytes, "The size of a product's matrix", 1,
             bench::MatrixSize::kMaxMebibytes);
  add_number("--matrix-width", work.matrix.width, "Its columns", bench::MatrixSize::kWidthUnit,
             bench::MatrixSize::kMaxWidth);
  add_value("--peak-bandwidth", "GB/S", "What a profile's rates are shares of (default: measured)",
            [&work](const std::string& text) { work.peak_bytes = read_billions(text); });
  add_value("--peak-arithmetic", "GFLOP/S", "The same",
            [&work](const std::string& text) { work.peak_operations = read_billions(text); });
  add_value("--lead", "N",
            "Stages that a profile keeps free of stamps before the one it times (default: 3; 0 on the CPU)",
            [&work](const std::string& text) { work.lead = read_integer(text, 0, bench::kMaxLead); });
  for (const Flag& flag : serve_flags()) {
    if (is_bench_flag(flag)) add_flag(*command, flag, choices, /*with_variable=*/false);
  }
  command->get_option("--ctx-size")->description("Tokens of context (default: the prompts and the output)");
  return command;
}

}  // namespace

Command parse_command_line(std::vector<std::string> arguments, const Environment& environment) {
  CLI::App app("Headway, an inference server for GGUF models", "headway");
  app.set_version_flag("--version", "headway " HEADWAY_VERSION);
  app.require_subcommand(0, 1);
  app.allow_extras();  // so that we can name the first one
  app.get_formatter()->column_width(36);

  std::vector<Choice> choices;
  std::string model;
  synth::Options synth_options;
  bench::Options bench_given;
  CLI::App* serve = add_server_command(app, "serve", "Serve a model, as the flags say", choices);
  CLI::App* run = add_server_command(app, "run", "Serve a model, with every speed-up on", choices);
  run->add_option("MODEL", model, "A GGUF file, as with -m, or owner/repo[:quant], as with -hf");
  CLI::App* plan = add_server_command(app, "plan", "Say where a model's bytes would go, and whether they fit", choices);
  plan->add_option("MODEL", model, "A GGUF file, or owner/repo[:quant] that is in the cache");
  CLI::App* synth = add_synth_command(app, synth_options);
  CLI::App* bench = add_bench_command(app, bench_given, choices);

  // Flags without a command are a launch line of llama-server's.
  if (!arguments.empty() && arguments[0].starts_with('-') && !is_one_of(arguments[0], "-h,--help,--version")) {
    arguments.insert(arguments.begin(), "serve");
  }
  respell_all(arguments);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));  // CLI11 takes them from the back
  } catch (const CLI::CallForVersion&) {
    return Notice{app.version() + "\n"};
  } catch (const CLI::CallForHelp&) {
    return Notice{app.help()};
  } catch (const CLI::ParseError& error) {
    fail("{}; see --help", error.what());
  }
  if (const auto extras = app.remaining(/*recurse=*/true); !extras.empty()) refuse_extra(arguments, extras.front());

  if (serve->parsed()) return serve_settings(choices, environment);
  if (run->parsed()) return run_settings(model, choices, environment);
  if (plan->parsed()) return Inquiry{run_settings(model, choices, environment)};
  if (synth->parsed()) return synth_options;
  if (bench->parsed()) {
    std::vector<std::string> given;
    for (const CLI::Option* option : bench->parse_order()) given.push_back(option->get_name());
    return bench_options(bench_given, given, choices, environment);
  }
  return Notice{app.help()};
}

}  // namespace headway::cli
