#include <gtest/gtest.h>

#include <cmath>

#include "engine/copier.h"
#include "engine/draft_length.h"
#include "engine/floor.h"
#include "engine/plan.h"
#include "engine/stepper.h"
#include "models/edited_model.h"
#include "quant/random.h"
#include "support/fails_with.h"

namespace headway::models {
namespace {

using engine::random_head;
using engine::random_model;
using support::Backend;

using DraftLogits = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(DraftLogits);

engine::Options with_head(const std::optional<std::filesystem::path>& sidecar, Backend backend = Backend::cpu) {
  engine::Options options = engine::options_for(backend);
  options.drafting = {.is_on = true, .file = sidecar};
  return options;
}

/// Of two drafts after a prompt.
std::vector<float> draft_logits(const gguf::ModelFile& file, const engine::Options& options) {
  const engine::LoadedModel loaded(file, options);
  support::Evaluator evaluator(loaded, engine::random_tokens(22, 1));
  evaluator.next(20, ops::Phase::prefill);
  return evaluator.draft(2);
}

EditedModel sidecar_of(const std::string& preset) { return EditedModel(gguf::ModelFile(random_head(preset))); }

void move_head_in(EditedModel& model, const EditedModel& sidecar) {
  for (const auto& [name, tensor] : sidecar.tensors) model.tensors.try_emplace(name, tensor);
  gguf::Metadata::Values values = sidecar.metadata.values();
  values.insert(model.metadata.values().begin(), model.metadata.values().end());
  model.metadata = gguf::Metadata(values);
}

engine::Plan plan_for(const gguf::ModelFile& file, const engine::Options& options) {
  return engine::make_plan(file, options, engine::Machine::with_imagined_card(size_t{8} << 30));
}

TEST(DraftHead, IsTheSameInTheModelsFileAndInEitherKindOfSidecar) {
  for (const std::string& preset : engine::kPresetsWithHeads) {
    const gguf::ModelFile& plain = random_model(preset);
    EditedModel model(preset);
    EditedModel sidecar = sidecar_of(preset);
    for (const char* name : {"token_embd.weight", "output.weight"}) sidecar.tensors.erase(name);
    const std::vector<float> shared = draft_logits(plain, with_head(sidecar.write()));
    for (const char* name : {"token_embd.weight", "output.weight"}) sidecar.tensors[name] = model.tensors.at(name);
    EXPECT_TRUE(draft_logits(plain, with_head(sidecar.write())) == shared) << preset;

    move_head_in(model, sidecar);
    const gguf::ModelFile whole(model.write());
    EXPECT_TRUE(draft_logits(whole, with_head({})) == shared) << preset;
    const auto vram = [](const gguf::ModelFile& file, const engine::Options& options) {
      return plan_for(file, options).bytes_in(engine::Plan::Memory::vram);
    };
    const engine::Options off = engine::options_for(Backend::cpu);
    EXPECT_EQ(vram(whole, off), vram(plain, off)) << "a head that is not used";
    EXPECT_GT(vram(whole, with_head({})), vram(whole, off));
    EXPECT_EQ(vram(whole, with_head({})), vram(plain, with_head(sidecar.write()))) << "copies are not loaded";
  }
}

TEST(DraftHead, MayHaveItsOwnEmbeddingAndOutputMatrix) {
  const EditedModel model("tiny-qwen35");
  for (const auto& [own, usual] :
       {std::pair{"embed_tokens", "token_embd.weight"}, {"shared_head_head", "output.weight"}}) {
    EditedModel sidecar = sidecar_of("tiny-qwen35");
    const auto logits = [&] { return draft_logits(random_model("tiny-qwen35"), with_head(sidecar.write())); };
    const std::vector<float> before = logits();
    EditedModel::Tensor& copy = sidecar.tensors[fmt::format("blk.4.nextn.{}.weight", own)] = model.tensors.at(usual);
    EXPECT_TRUE(logits() == before);
    quant::fill_random(copy.header.format, copy.bytes, 1, 5);
    EXPECT_FALSE(logits() == before);
  }
}

TEST(DraftHead, ThatDoesNotBelongIsRefusedByFileAndTensor) {
  const auto expect_refused = [](EditedModel& sidecar, const std::string& preset, std::string_view why) {
    const std::filesystem::path path = sidecar.write();
    EXPECT_FAILS_WITH(plan_for(random_model(preset), with_head(path)), path.string() + " is not a draft head");
    EXPECT_FAILS_WITH(check_draft_head(random_model(preset), path), why);
  };
  EditedModel sidecar = sidecar_of("tiny-qwen35");
  expect_refused(sidecar, "tiny", "blk.4.nextn.hnorm.weight has the shape [256], not [1024]");
  expect_refused(sidecar, "tiny-qwen35moe", "lacks the tensor blk.4.ffn_gate_inp.weight");
  sidecar.add_floats("output.weight", std::vector<float>(64));
  expect_refused(sidecar, "tiny-qwen35", "output.weight has the shape [64]");
  sidecar.tensors.erase("output.weight");
  sidecar.add_floats("blk.4.attn_q.bias", std::vector<float>(64));
  expect_refused(sidecar, "tiny-qwen35", "blk.4.attn_q.bias is unknown");

  EXPECT_FAILS_WITH(plan_for(random_model("tiny"), with_head({})), "has no MTP head");
  EXPECT_FAILS_WITH(check_draft_head(random_model("tiny-llama"), random_head("tiny")), "no MTP drafting");
}

TEST(DraftHead, LargerExpertsTakeNoRoomThatOnlyPromptsAndWideStepsNeed) {
  const ops::ExpertMatrices small{{.format = quant::Format::q4_0, .cols = 256, .rows = 256}};
  const ops::ExpertMatrices large{{.format = quant::Format::q8_0, .cols = 256, .rows = 256}};
  std::vector layers(4, ops::Experts{.count = 512, .used = 10, .gate = small, .up = small, .down = small});
  const experts::Layout plain(layers, 8);
  layers.push_back({.count = 512, .used = 10, .gate = large, .up = large, .down = large});
  const experts::Layout drafting(layers, 8, {.rows = 1});
  EXPECT_EQ(drafting.pools().back().slots.slots, 20);
  EXPECT_EQ(drafting.offsets().ledger, plain.offsets().ledger) << "one room, which is larger than the pools";
}

constexpr int kVocabulary = 40'001;  // enough for a sketch

void refill(EditedModel::Tensor& tensor, const gguf::NewTensor& header) {
  tensor = {header, std::vector<std::byte>(header.bytes())};
  quant::fill_random(header.format, tensor.bytes, 0.1F, header.name.size());
}

void widen_vocabulary(EditedModel& model) {
  model.metadata.erase("tokenizer.ggml.tokens");
  model.metadata.set(Keys(model.metadata).architecture() + ".vocab_size", kVocabulary);
  for (const char* name : {"token_embd.weight", "output.weight"}) {
    EditedModel::Tensor& tensor = model.tensors.at(name);
    refill(tensor, {name, {tensor.header.shape[0], kVocabulary}, quant::Format::q8_0});
  }
}

TEST(DraftHead, TakesNoMoreWorkingMemoryForEachRowOfAPromptThanTheModel) {
  const gguf::ModelFile& file = random_model("tiny-qwen35");
  const auto bytes = [&](engine::Options options) {
    options.context = options.ubatch = 4096;
    return plan_for(file, options).survey.model.temporary_bytes;
  };
  EXPECT_EQ(bytes(with_head(random_head("tiny-qwen35"))), bytes(engine::options_for(Backend::cpu)));
}

TEST_P(DraftLogits, OfALargeVocabularyAreExactForTheLikelyTokens) {
  EditedModel model("tiny-qwen35");
  move_head_in(model, sidecar_of("tiny-qwen35"));
  widen_vocabulary(model);
  const gguf::ModelFile file(model.write());
  const engine::LoadedModel loaded(file, with_head({}, backend()));
  const DraftHead& head = *loaded.model().draft;
  const auto& rescore = std::get<ops::Rescore>(head.roomy.layer.back());
  support::Evaluator evaluator(loaded, engine::random_tokens(20, 1));
  for (int position = 0; position < 12; ++position) {
    evaluator.next(1, ops::Phase::decode);
    const std::vector<float> few = evaluator.draft(1);
    std::vector<float> all(kVocabulary);
    loaded.device().run({{{nullptr, 1}, ops::Project{rescore.input, {{rescore.weights, head.logits}}}}});
    loaded.device().synchronize();
    loaded.device().download(std::as_writable_bytes(std::span(all)), head.logits);

    EXPECT_EQ(std::ranges::count_if(few, [](float logit) { return std::isfinite(logit); }), 2 * ops::kRescoredRound);
    const float best = std::ranges::max(all);
    for (Token token = 0; token < kVocabulary; ++token) {
      if (all[token] > 0.9F * best || std::isfinite(few[token])) {
        ASSERT_NEAR(few[token], all[token], 0.01F * best) << "token " << token << " at " << position;
      }
    }
  }
}

/// Its layers share a pool of an expert cache, which has a use for all of the head's memory.
class DeepModelWithSketch {
 public:
  explicit DeepModelWithSketch(const std::string& preset)
      : options_{.preset = preset, .folder = folder_ / preset, .layers = 16, .random = true, .acceptance = 0},
        model_(gguf::ModelFile(synth::write_model(options_))) {
    for (auto& [name, tensor] : model_.tensors) {
      if (name.ends_with("_exps.weight")) refill(tensor, {name, tensor.header.shape, quant::Format::q5_1});
    }
    move_head_in(model_, EditedModel(gguf::ModelFile(synth::head_path(options_))));
    widen_vocabulary(model_);
  }
  std::filesystem::path write() { return model_.write(); }

 private:
  support::TempFolder folder_;
  synth::Options options_;
  EditedModel model_;
};

engine::Options with_cache(engine::Options options) {
  options.caches_experts_on_cpu = true;
  options.expert_cache_per_layer = 4;
  return options;
}

std::vector<std::byte> bytes_at(const engine::LoadedModel& loaded, const std::byte* place, size_t count) {
  std::vector<std::byte> bytes(count);
  loaded.device().download(bytes, place);
  return bytes;
}

std::vector<std::byte> sketch_of(const engine::LoadedModel& loaded) {
  return bytes_at(loaded, loaded.model().draft.value().sketch.value().place, loaded.model().sketch_bytes());
}

std::vector<std::byte> last_array_of(const engine::LoadedModel& loaded) {
  return bytes_at(loaded, loaded.model().paged.back().first, loaded.model().paged.back().page_bytes);
}

std::vector<std::byte> saved_page(const engine::LoadedModel& loaded, const support::Evaluator& evaluator) {
  engine::Sequence sequence = evaluator.sequence();
  const engine::Blob page = engine::Copier(loaded).save_pages(sequence).front();
  return {page->bytes().begin(), page->bytes().end()};
}

TEST_P(DraftLogits, AreTheSameWhileExpertsHaveTheHeadsMemory) {
  using enum quant::Format;
  for (const auto& [preset, format, lends_cache] :
       {std::tuple{"tiny", f16, true}, {"tiny-qwen35moe", q8_0, true}, {"tiny-qwen35moe", q4_0, false}}) {
    SCOPED_TRACE(testing::Message() << preset << ", lends its cache: " << lends_cache);
    DeepModelWithSketch model(preset);
    const gguf::ModelFile file(model.write());
    engine::Options options = with_head({}, backend());
    options.cache_formats = {format, format};
    const engine::LoadedModel resident(file, options);
    const engine::LoadedModel cached(file, with_cache(options));
    const std::vector<Token> text = engine::random_tokens(100, 1);
    std::array evaluators{support::Evaluator(resident, text), support::Evaluator(cached, text)};
    const auto next_drafts = [&](int rows, ops::Phase phase) {
      EXPECT_TRUE(evaluators[0].next(rows, phase) == evaluators[1].next(rows, phase));
      return std::pair(evaluators[0].draft(1), evaluators[1].draft(1));
    };
    const auto [after_prompt, after_cached_prompt] = next_drafts(20, ops::Phase::prefill);
    EXPECT_TRUE(after_prompt == after_cached_prompt);

    EXPECT_TRUE(cached.expert_cache()->layout().lends_heads_pool());
    cached.expert_cache()->let_to(experts::Tenant::model);
    for (const ops::Phase phase : {ops::Phase::decode, ops::Phase::prefill, ops::Phase::decode, ops::Phase::decode}) {
      const auto [few, all] = next_drafts(ops::kMaxStepRows, phase);
      const float best = std::ranges::max(few);
      for (Token token = 0; token < kVocabulary; ++token)
        ASSERT_TRUE(!std::isfinite(few[token]) || std::abs(few[token] - all[token]) < 0.01F * best) << token;
    }
    EXPECT_FALSE(sketch_of(cached) == sketch_of(resident)) << "experts have taken its place";
    EXPECT_EQ(last_array_of(cached) != last_array_of(resident), lends_cache);
    EXPECT_TRUE(saved_page(cached, evaluators[1]) == saved_page(resident, evaluators[0]));

    cached.expert_cache()->let_to(experts::Tenant::head);
    const auto [expected, restored] = next_drafts(8, ops::Phase::decode);
    EXPECT_TRUE(expected == restored);
    EXPECT_TRUE(sketch_of(cached) == sketch_of(resident));
  }
}

TEST(DraftHead, ReadsABoundedPartOfACacheThatIsOnTheHost) {
  DeepModelWithSketch model("tiny-qwen35moe");
  const gguf::ModelFile file(model.write());
  const engine::LoadedModel loaded(file, with_cache(with_head({})));
  const auto window = [&](bool is_cramped) {
    const std::vector<ops::Op>& layer = loaded.model().draft.value().stages(is_cramped).layer;
    const auto attends = [](const ops::Op& op) { return std::holds_alternative<ops::Attention>(op); };
    return std::get<ops::Attention>(*std::ranges::find_if(layer, attends)).window;
  };
  EXPECT_EQ(window(false), 0);
  EXPECT_EQ(window(true), 4096);
}

TEST(DraftHead, MakesTheFewestDraftsWhileCrampedUnlessTheLengthIsFixed) {
  DeepModelWithSketch model("tiny-qwen35moe");
  const gguf::ModelFile file(model.write());
  engine::Options options = with_cache(with_head({}));
  options.drafting.least = 2;
  options.drafting.most = 4;
  const engine::LoadedModel loaded(file, options);
  loaded.expert_cache()->let_to(experts::Tenant::model);
  for (const auto& [adapts, room] : {std::pair{true, 2}, {false, 4}}) {
    options.drafting.adapts = adapts;
    engine::Tally tally;
    const engine::Stepper stepper(loaded, options, tally);
    engine::DraftLength length(stepper.drafting());
    int most = 0;
    for (int step = 0; step < 50; ++step) {
      const engine::Acceptance always{{{1, 100}}};
      const auto choice = length.choose(std::array{&always}, stepper.draft_room(1), /*is_cramped=*/true);
      length.commit(choice);
      length.note_cost({.drafts = choice.drafts, .time = engine::StepCosts::Time(1), .is_cramped = true});
      most = std::max(most, choice.drafts);
    }
    EXPECT_EQ(most, room);
    for (int drafts = 2; drafts <= room; ++drafts) EXPECT_TRUE(stepper.has_graph(1, drafts));
  }
}

TEST_P(DraftLogits, OfACrampedHeadNeedNoNewGraph) {
  DeepModelWithSketch model("tiny-qwen35moe");
  const gguf::ModelFile file(model.write());
  engine::Options options = with_cache(with_head({}, backend()));
  options.decode_overlap = options.boundary_overlap = true;
  options.drafting.most = 2;
  options.drafting.adapts = false;
  engine::Engine engine(file, options);
  const engine::Request drafted{engine::random_tokens(9, 1), 60, {.temperature = 30, .seed = 1}, false};
  engine::Request undrafted{engine::random_tokens(9, 2), 65, engine::kSeeded, false};
  undrafted.host_chain = engine::kTypical;

  const engine::Answer first = engine::ask(engine, drafted);
  engine::ask(engine, undrafted);
  const engine::Outcome cramped = engine::ask(engine, drafted, 4).outcome;
  EXPECT_EQ(cramped.drafted_tokens, 2);
  EXPECT_EQ(cramped.accepted_tokens, 2) << "the sketch would offer only a fifth of the tokens";
  EXPECT_EQ(engine::ask(engine, drafted).tokens, first.tokens);
  EXPECT_EQ(engine::ask(engine, drafted).outcome.accepted_tokens, first.outcome.accepted_tokens);
  EXPECT_GT(first.outcome.accepted_tokens, 0);
  EXPECT_EQ(engine.activity().steps.boundary_waits.failed_update, 0);
  EXPECT_GE(engine.activity().steps.graph_updates, 2) << "in each lane, a step without drafts fills the cache in RAM";
  EXPECT_LE(engine.activity().steps.graph_updates, 4) << "once for each lane and change";
}

}  // namespace
}  // namespace headway::models
