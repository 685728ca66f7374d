// Gemma 4: every block's output passes through a norm. Most layers attend to a window, and the last ones may read the
// caches of earlier ones. The small models give each layer an input from a table; the large one has experts.

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <numbers>

#include "models/architectures.h"
#include "models/blocks.h"

namespace headway::models {
namespace {

/// What the sliding layers have in common, or the global ones.
struct LayerKind {
  int head_size = 0;
  ops::Rope rope;
  int window = 0;
  std::optional<ops::Attention> last_cached;
};

/// Each layer's own input, which is a projection of the embedding until the table's rows are added.
struct LayerInputs {
  int width = 0;
  ops::Norm norm;
  const float* projected = nullptr;  // [rows][layers][width]
  float* finished = nullptr;         // [layers][rows][width]
};

class Gemma {
 public:
  explicit Gemma(Builder& builder) : builder_(builder), keys_(builder.keys), width_(builder.width) {
    builder.require_normed_width();
  }

  Model build() {
    const auto slides = keys_.array<bool>("attention.sliding_window_pattern");
    if (std::ssize(slides) < builder_.layers) keys_.refuse("attention.sliding_window_pattern", "given for each layer");
    LayerKind global{head_size(builder_), make_rope(builder_, {.usually_has_factors = true})};
    LayerKind sliding{head_size(builder_, "_swa"), make_rope(builder_, {.suffix = "_swa"}),
                      keys_.count("attention.sliding_window", Keys::kMaxContext)};
    const int caching_layers = builder_.layers - keys_.count_or_none("attention.shared_kv_layers", builder_.layers - 1);
    const bool has_experts = keys_.count_or_none("expert_count", ops::kMaxExperts) > 0;

    residual_ = builder_.embed_tokens(1);
    const std::optional<LayerInputs> inputs = project_layer_inputs();
    builder_.add(
        ops::AddNormed{.base = residual_.values, .base_scale = root(width_), .width = width_, .out = residual_.values});

    for (int layer = 0; layer < builder_.layers; ++layer) {
      builder_.begin_layer(layer, /*has_state=*/layer < caching_layers);
      const float scale = builder_.host_floats("layer_output_scale.weight", 1).front();
      add("post_attention_norm", {attend(slides[layer] ? sliding : global, layer < caching_layers)});
      add("post_ffw_norm", has_experts ? dense_and_routed() : Output{feed_forward()}, inputs ? 1 : scale);
      if (inputs) add("post_norm", {gate_layer_input(*inputs, layer)}, scale);
    }

    builder_.begin_head();
    builder_.project_output(normed("output_norm"), /*usually_tied=*/true);
    Model model = builder_.finish();
    if (keys_.find<float>("final_logit_softcapping").value_or(0) != 0) {
      model.head.emplace_back(ops::SoftCap{model.logits, model.vocabulary, keys_.positive("final_logit_softcapping")});
    }
    return model;
  }

 private:
  /// A block's output is the sum of these.
  using Output = std::array<ops::Branch, 2>;

  static float root(int count) { return std::sqrt(static_cast<float>(count)); }

  ops::Norm norm(std::string_view name) { return builder_.norm(name, width_, width_); }
  ops::Input normed(std::string_view name) { return pre_norm(builder_, name, residual_).input; }

  float* project(std::string_view name, const ops::Input& input, int rows) {
    Projections projections(builder_, input);
    float* out = projections(name, rows);
    projections.add();
    return out;
  }

  /// Ends a block: x = scale · (x + norm(output)).
  void add(std::string_view norm_name, const Output& output, float scale = 1) {
    builder_.add(ops::AddNormed{.base = residual_.values,
                                .base_scale = scale,
                                .first = output[0],
                                .second = output[1],
                                .norm = norm(norm_name),
                                .scale = scale,
                                .width = width_,
                                .out = residual_.values});
    builder_.end_block();
  }

  ops::Branch attend(LayerKind& kind, bool has_cache) {
    if (!has_cache && !kind.last_cached) {
      keys_.refuse("attention.shared_kv_layers", "few enough to leave a sliding and a global layer with a cache");
    }
    const int size = kind.head_size;
    Projections projections(builder_, normed("attn_norm"));
    ops::Attention op = has_cache ? cached_attention(builder_, size, kind.window) : *kind.last_cached;
    op.queries = projections("attn_q", op.heads * size);
    op.query_norm = builder_.head_norm("attn_q_norm", size);
    op.out = builder_.temporary(op.heads * size);
    if (has_cache) {
      op.rope = kind.rope;
      op.scale = 1;
      op.key_norm = builder_.head_norm("attn_k_norm", size);
      op.norm_values = true;
      kind.last_cached = op;
      op.keys = projections("attn_k", op.kv_heads * size);
      op.values = builder_.has("attn_v", true) ? projections("attn_v", op.kv_heads * size) : op.keys;
    } else {
      for (const std::string_view name : {"attn_k", "attn_v", "attn_k_norm"}) builder_.ignore(name);
    }
    projections.add();
    builder_.add(op);
    return {project("attn_output", {op.out, op.heads * size}, width_)};
  }

  ops::Branch feed_forward() {
    return {project("ffn_down", gated_hidden(builder_, normed("ffn_norm"), ops::Activation::gelu), width_)};
  }

  Output dense_and_routed() {
    const float* dense = feed_forward().values;

    std::vector<float> weights = builder_.host_floats("ffn_gate_inp.scale", width_);
    for (float& weight : weights) weight /= root(width_);
    const ops::Input input = normed("pre_ffw_norm_2");
    ops::Input router_input = input;
    router_input.norm.weight = builder_.constant(std::move(weights));
    const float* logits = project("ffn_gate_inp", router_input, expert_count(builder_));

    ops::Experts op = routed_by(builder_, {input, {builder_.temporary(width_), 1, width_}}, logits);
    op.activation = ops::Activation::gelu;
    op.scales = builder_.bare_floats("ffn_down_exps.scale", {op.count});
    op.replaces = true;
    builder_.add(op);
    return {{{dense, norm("post_ffw_norm_1")}, {op.residual.values, norm("post_ffw_norm_2")}}};
  }

  /// Comes before the embedding is multiplied by sqrt(width), since this product would be divided by that again.
  std::optional<LayerInputs> project_layer_inputs() {
    const int width = keys_.count_or_none("embedding_length_per_layer_input", ops::kMaxNormedWidth);
    if (width == 0) return std::nullopt;
    const int all = builder_.layers * width;
    float* projected = builder_.carried(all);
    builder_.add(
        ops::Project{{residual_.values, width_}, {{builder_.matrix("per_layer_model_proj", width_, all), projected}}});
    return LayerInputs{width, builder_.norm("per_layer_proj_norm", width, width), projected, builder_.carried(all)};
  }

  ops::Branch gate_layer_input(const LayerInputs& inputs, int layer) {
    const size_t stride = static_cast<size_t>(builder_.rows()) * inputs.width;
    const float* gate = project("inp_gate", {residual_.values, width_}, inputs.width);
    if (layer == 0) {  // no sooner, since the step may have to wait for the table's rows
      constexpr float kHalfRoot = 1 / std::numbers::sqrt2_v<float>;
      const float* rows =
          builder_.embed_ple(tables::NgramHasher::by_token(keys_.vocabulary()), builder_.layers * inputs.width);
      builder_.add(ops::AddNormed{.base = rows,
                                  .base_scale = root(inputs.width) * kHalfRoot,
                                  .first = {inputs.projected},
                                  .norm = inputs.norm,
                                  .scale = kHalfRoot,
                                  .width = inputs.width,
                                  .slices = builder_.layers,
                                  .slice_stride = stride,
                                  .out = inputs.finished});
    }
    return {project("proj", {inputs.finished + layer * stride, inputs.width, {}, gate, ops::Activation::gelu}, width_)};
  }

  Builder& builder_;
  const Keys& keys_;
  int width_;
  ops::Residual residual_;
};

}  // namespace

Model gemma4(Builder& builder) { return Gemma(builder).build(); }

}  // namespace headway::models
