#include "models/builder.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "experts/cache.h"
#include "models/sketch.h"
#include "quant/blocks.h"

namespace headway::models {
namespace {

constexpr size_t kAlignment = 256;
static_assert(kAlignment % ops::kPlaceBytes == 0, "an expert cache may hold a draft head's memory");

std::byte* take(std::byte* base, size_t& used, size_t bytes) {
  return base + std::exchange(used, used + round_up(bytes, kAlignment));
}

/// The ops of a layer up to its attention, without all that only the queries need.
std::vector<ops::Op> only_state(std::span<const ops::Op> layer) {
  std::vector<ops::Op> kept;
  ops::Project* project = nullptr;
  const auto drop = [&](const float*& queries) {
    std::erase_if(project->projections, [&](const ops::Projection& each) { return each.out == queries; });
    queries = nullptr;
  };
  kept.reserve(layer.size());
  for (const ops::Op& each : layer) {
    ops::Op& op = kept.emplace_back(each);
    if (auto* found = std::get_if<ops::Project>(&op)) project = found;
    if (auto* select = std::get_if<ops::SelectBlocks>(&op)) drop(select->queries);
    if (auto* attend = std::get_if<ops::Attention>(&op)) {
      drop(attend->queries);
      break;
    }
  }
  return kept;
}

}  // namespace

Builder::Builder(const Keys& keys, TensorSource& source, Limits limits, Bases bases, std::optional<HeadChoice> head)
    : keys(keys),
      width(keys.count("embedding_length")),
      layers(keys.main_layers()),
      context(limits.context),
      cache_formats(limits.cache_formats),
      draft_head(std::move(head)),
      source_(source),
      limits_(limits),
      bases_(bases),
      rows_(bases_.rows) {
  model_.layers = layers;
  model_.vocabulary = keys.vocabulary();
  model_.texts = {state<Token>(context + 1), context + 1};  // the last position's token is sampled too
  model_.samplers = state<ops::Sampler>(1);
  model_.biases = state<ops::Scored>(model_.vocabulary);
  const int own_pages = ceil_div(context, ops::kPagePositions);
  if (limits.shared_pages) model_.page_table = state<std::int32_t>(own_pages);
  model_.pages = {model_.page_table, own_pages, limits.shared_pages ? own_pages : own_pages * limits.sequences};
}

void Builder::begin_layer(int layer, bool has_state) {
  prefix_ = fmt::format("blk.{}.", layer);
  model_.layer_starts.push_back(model_.body.size());
  if (has_state) model_.stateful_layers = layer + 1;
}

void Builder::begin_head() {
  prefix_.clear();
  stages_ = &model_.head;
  rows_ = ops::kMaxStepRows;
}

void Builder::add(ops::Op op) {
  const experts::Cache* cache = bases_.expert_cache;
  if (model_.draft) {
    is_past_fill_ = is_past_fill_ || std::holds_alternative<ops::Attention>(op);
    std::ranges::copy(cache != nullptr ? cache->bind_cramped(op) : std::vector{op},
                      std::back_inserter(model_.draft->cramped.layer));
  }
  if (const auto* routed = std::get_if<ops::Experts>(&op); routed != nullptr && cache != nullptr) {
    const auto [load, cached] = cache->bind(cached_layers_++, *routed);
    stages_->emplace_back(load);
    op = cached;
  }
  stages_->push_back(std::move(op));
}

bool Builder::has(std::string_view name, bool usual) const { return source_.has(weight_name(name), usual); }

ops::ExpertMatrices Builder::experts(std::string_view name, int cols, int rows, int count) {
  const auto stored = get({weight_name(name), {cols, rows, count}, TensorUse::experts});
  const ops::Matrix first{stored.data, stored.format, cols, rows};
  return {first, first.row_bytes() * rows};
}

const float* Builder::floats(std::string_view name, std::vector<std::int64_t> shape) {
  return bare_floats(fmt::format("{}.weight", name), std::move(shape));
}

const float* Builder::bare_floats(std::string_view name, std::vector<std::int64_t> shape) {
  return reinterpret_cast<const float*>(get({prefix_ + std::string(name), std::move(shape), TensorUse::floats}).data);
}

std::vector<float> Builder::host_floats(std::string_view name, int count) {
  return source_.read({prefix_ + std::string(name), {count}, TensorUse::floats});
}

ops::Norm Builder::norm(std::string_view name, int length, int group) {
  return {floats(name, {length}), group, false, keys.positive("attention.layer_norm_rms_epsilon")};
}

ops::Norm Builder::head_norm(std::string_view name, int head_size) {
  ops::Norm made = norm(name, head_size, head_size);
  made.shared = true;
  return made;
}

void Builder::require_normed_width() const {
  if (width > ops::kMaxNormedWidth) keys.refuse("embedding_length", fmt::format("at most {}", ops::kMaxNormedWidth));
}

ops::History Builder::history(int reach, int values) {
  model_.recurrent = true;
  ops::History made{.reach = reach, .width = values};
  made.values = ring(values, made.slots(), reach);
  return made;
}

float* Builder::ring(int values, int slots, std::optional<int> reach) {
  auto* place = state<float>(static_cast<size_t>(slots) * values);
  model_.rings.push_back({reinterpret_cast<std::byte*>(place), values * sizeof(float), slots, reach});
  return place;
}

ops::Pages Builder::pages(int window) {
  const int ring = ceil_div(window + limits_.rows + ops::kLogRows, ops::kPagePositions);
  if (window == 0 || ring * limits_.sequences >= model_.pages.count) return model_.pages;
  window_ = window;
  model_.rewind = std::min(model_.rewind, ring * ops::kPagePositions - window - ops::kLogRows);
  return {nullptr, ring, ring * limits_.sequences};
}

ops::Half* Builder::paged_halves(const ops::Pages& pages, int heads, int page_values) {
  return reinterpret_cast<ops::Half*>(take_paged(pages, heads, page_values * sizeof(ops::Half)));
}

ops::Cache Builder::cache(const ops::Pages& pages, int heads, int head_size, quant::Format format) {
  const int page_values = ops::kPagePositions * head_size;
  ops::Cache made{format};
  made.codes = take_paged(pages, heads, made.code_bytes(page_values));
  if (made.is_quantised()) made.scales = paged_halves(pages, heads, page_values / ops::kCacheGroup);
  return made;
}

float* Builder::carried(int values) {
  const size_t bytes = static_cast<size_t>(values) * rows_ * sizeof(float);
  return reinterpret_cast<float*>(take(bases_.carried, model_.carried_bytes, bytes));
}

const float* Builder::constant(std::vector<float> values) {
  auto* place = reinterpret_cast<float*>(take_lasting(values.size() * sizeof(float)));
  model_.constants.push_back({place, std::move(values)});
  return place;
}

ops::Residual Builder::embed_tokens(int streams) {
  embedding_ = matrix("token_embd", width, model_.vocabulary);
  model_.residual = {carried(streams * width), streams, width};
  add(ops::Embed{.table = embedding_, .texts = model_.texts, .copies = streams, .out = model_.residual.values});
  return model_.residual;
}

const float* Builder::embed_ple(tables::NgramHasher hasher, int cols) {
  const auto per_token = static_cast<int>(hasher.rows_per_token());
  TensorSpec table{
      "per_layer_token_embd.weight", {cols, static_cast<std::int64_t>(hasher.rows_needed())}, TensorUse::table};
  const quant::Format format = get(table).format;
  const size_t token_bytes = quant::bytes_for(format, cols) * per_token;
  std::byte* rows = take_temporary(token_bytes * rows_);
  float* out = temporary(cols * per_token);
  model_.ple = {std::move(table), std::move(hasher), token_bytes, rows, model_.body.size()};
  add(ops::Embed{.table = {rows, format, cols, per_token * rows_}, .per_row = per_token, .out = out});
  return out;
}

void Builder::project_output(const ops::Input& input, bool usually_tied) {
  const bool has_own = has("output", !usually_tied);
  output_ = has_own ? matrix("output", width, model_.vocabulary) : embedding_;
  output_name_ = weight_name(has_own ? "output" : "token_embd");
  output_norm_ = input.norm;
  model_.logits = temporary(model_.vocabulary);
  add(ops::Project{input, {{output_, model_.logits}}});
}

ops::Residual Builder::begin_draft_head() {
  require_normed_width();
  DraftHead& head = model_.draft.emplace();
  prefix_ = fmt::format("blk.{}.", layers);
  stages_ = &head.roomy.layer;
  model_.cursors = state<std::int32_t>(1);
  rows_ = bases_.rows;
  end_block();

  const int streams = model_.residual.streams;
  const int all = streams * width;
  const size_t start = temporary_used_;
  head.residual = {temporary(all), streams, width};
  temporary_kept_ = temporary_used_;
  // The merge writes at most this many of its rows at once, and later ones over the input that it has read.
  const size_t merged_rows = std::max(rows_, ops::kMaxStepRows * streams);
  temporary_used_ = start + round_up(merged_rows * width * sizeof(float), kAlignment);
  float* joined = temporary(2 * all);
  head.merge = {{joined, 2 * width}, {{matrix("nextn.eh_proj", 2 * width, width), head.residual.values}}};
  head.join = {
      .table = has("nextn.embed_tokens", false) ? matrix("nextn.embed_tokens", width, model_.vocabulary) : embedding_,
      .texts = model_.texts,
      .embedding_norm = norm("nextn.enorm", width, width),
      .hidden = model_.residual.values,
      .streams = streams,
      .last_norm = output_norm_,
      .hidden_norm = norm("nextn.hnorm", all, draft_head->norms_streams_apart ? width : all),
      .history = history(1, all),
      .out = joined};
  end_block();
  return head.residual;
}

void Builder::end_draft_head(const ops::Input& input) {
  DraftHead& head = *model_.draft;
  for (DraftHead::Stages* stages : {&head.roomy, &head.cramped}) stages->fill = only_state(stages->layer);
  head.last_norm = input.norm;
  rows_ = kMaxDraftRows;
  head.logits = temporary(model_.vocabulary);
  if (constexpr std::string_view kOwn = "nextn.shared_head_head"; has(kOwn, false)) {
    output_ = matrix(kOwn, width, model_.vocabulary);
    output_name_ = weight_name(kOwn);
  }
  add(ops::Project{input, {{output_, head.logits}}});
  std::optional<ops::Matrix> rough = sketch_for(output_);
  if (!rough) return;
  head.sketch = {output_name_, bases_.sketch, rough->bytes()};
  rough->data = head.sketch->place;
  head.roomy.layer.back() = ops::Project{input, {{*rough, head.logits}}};
  head.roomy.layer.emplace_back(ops::Rescore{input, output_, head.logits});
}

TensorSource::Stored Builder::get(const TensorSpec& spec) {
  const std::int64_t cols = spec.shape.front();
  if (spec.use != TensorUse::floats && (cols % quant::kGroup != 0 || cols > Keys::kMaxWidth)) {
    fail("Headway cannot run this model: {} has rows of {} values, but needs a multiple of {} up to {}", spec.name,
         cols, quant::kGroup, Keys::kMaxWidth);
  }
  return source_.get(spec);
}

ops::Matrix Builder::get_matrix(std::string_view name, int cols, int rows, bool only_drafts) {
  std::vector<std::int64_t> shape{cols, rows};
  if (rows == 1) shape.pop_back();
  const auto stored = get({weight_name(name), std::move(shape), TensorUse::matrix, only_drafts});
  return {stored.data, stored.format, cols, rows};
}

std::string Builder::weight_name(std::string_view name) const { return fmt::format("{}{}.weight", prefix_, name); }

std::byte* Builder::take_temporary(size_t bytes) {
  std::byte* place = take(bases_.temporary, temporary_used_, bytes);
  model_.temporary_bytes = std::max(model_.temporary_bytes, temporary_used_);
  return place;
}

std::byte* Builder::take_lasting(size_t bytes) { return take(bases_.lasting, model_.lasting_bytes, bytes); }

std::byte* Builder::take_paged(const ops::Pages& pages, int heads, size_t page_bytes) {
  const size_t bytes = page_bytes * pages.count * heads;
  std::byte* place = model_.draft ? take(bases_.draft_cache, model_.draft_cache_bytes, bytes) : take_lasting(bytes);
  for (int head = 0; head < heads; ++head) {
    std::byte* first = place + page_bytes * pages.count * head;
    if (pages.count == model_.pages.count) {
      model_.paged.push_back({first, page_bytes});
    } else {
      model_.rings.push_back(
          {first, page_bytes / ops::kPagePositions, pages.per_sequence * ops::kPagePositions, window_});
    }
  }
  return place;
}

}  // namespace headway::models
