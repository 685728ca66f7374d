#include "server/served_model.h"

#include <nlohmann/json.hpp>

#include "gguf/model_file.h"
#include "server/json.h"

namespace headway::server {

std::string listing(const ServedModel& model) {
  const std::string& id = model.names.front();
  const Json meta{
      {"n_ctx", model.engine.context()},           {"n_ctx_train", model.engine.trained_context()},
      {"n_vocab", model.engine.vocabulary()},      {"n_embd", model.engine.width()},
      {"n_params", model.file.total_parameters()}, {"size", model.file.total_bytes()},
  };
  const Json openai_entry{{"id", id},
                          {"aliases", model.names},
                          {"object", "model"},
                          {"created", model.loaded_at},
                          {"owned_by", "headway"},
                          {"meta", meta}};
  const Json ollama_entry{{"name", id}, {"model", id}, {"capabilities", Json::array({"completion"})}};
  return to_text({{"object", "list"}, {"data", Json::array({openai_entry})}, {"models", Json::array({ollama_entry})}});
}

std::string properties(const ServedModel& model) {
  const engine::Setup& setup = model.engine.setup();
  Json paths = Json::array();
  for (const engine::Path& path : setup.paths) {
    paths.push_back({{"name", path.name}, {"active", path.active}, {"reason", path.reason}});
  }
  const Json headway{{"device", setup.device},
                     {"driver", setup.driver},
                     {"paths", paths},
                     {"device_memory_bytes", setup.device_memory_bytes}};
  return to_text({{"default_generation_settings", {{"n_ctx", model.engine.context()}}},
                  {"total_slots", model.engine.sequences()},
                  {"model_path", model.file.path().string()},
                  {"chat_template", model.translator.template_source()},
                  {"modalities", {{"vision", false}, {"video", false}, {"audio", false}}},
                  {"build_info", kBuildName},
                  {"headway", headway}});
}

std::string slots(const ServedModel& model) {
  Json all = Json::array();
  for (int id = 0; id < model.engine.sequences(); ++id) {
    all.push_back({{"id", id}, {"n_ctx", model.engine.context()}, {"is_processing", false}});
  }
  for (const engine::Standing& request : model.engine.activity().running) {
    const int remaining = request.most_tokens - request.generated_tokens;
    const Json next{
        {"has_next_token", remaining > 0}, {"n_remain", remaining}, {"n_decoded", request.generated_tokens}};
    all[request.sequence].update({{"is_processing", true},
                                  {"n_prompt_tokens", request.prompt_tokens},
                                  {"n_prompt_tokens_cache", request.reused_tokens},
                                  {"n_prompt_tokens_processed", request.computed_tokens},
                                  {"next_token", Json::array({next})}});
  }
  return to_text(all);
}

}  // namespace headway::server
