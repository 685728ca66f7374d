#include "models/survey.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "models/architectures.h"

namespace headway::models {
namespace {

/// Stands for every address. It is not null, since ops take null to mean that a part is absent.
alignas(256) std::byte nowhere{};

std::vector<std::int64_t> without_ones(std::vector<std::int64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

bool fits(const TensorSpec& spec, const std::vector<std::int64_t>& shape) {
  if (spec.use != TensorUse::table) return without_ones(shape) == without_ones(spec.shape);
  return shape.size() == 2 && shape[0] == spec.shape[0] && shape[1] >= spec.shape[1];
}

[[noreturn]] void refuse_sidecar(const Files& files, std::string_view why) {
  fail("{} is not a draft head for {}: {}", files.sidecar()->path().string(), files.model().path().string(), why);
}

void require_in_sidecar(const Files& files, const gguf::TensorInfo& tensor, const std::vector<std::int64_t>& shape) {
  if (without_ones(tensor.shape) == without_ones(shape)) return;
  refuse_sidecar(files, fmt::format("the tensor {} has the shape {}, not {}", tensor.name, tensor.shape, shape));
}

/// Notes each tensor that is asked for and, if there are files, checks it.
class Surveyor final : public TensorSource {
 public:
  explicit Surveyor(const Files* files) : files_(files) {}

  [[nodiscard]] bool has(const std::string& name, bool usual) const override {
    return files_ == nullptr ? usual : files_->find(name) != nullptr;
  }

  Stored get(const TensorSpec& spec) override {
    tensors_.push_back(spec);
    known_.insert(spec.name);
    if (files_ == nullptr) return {&nowhere, quant::Format::f32};
    const gguf::ModelFile& holder = files_->holder_of(spec.name);
    const gguf::TensorInfo* tensor = holder.find(spec.name);
    if (&holder == files_->sidecar()) {
      if (tensor == nullptr) refuse_sidecar(*files_, fmt::format("it lacks the tensor {}", spec.name));
      require_in_sidecar(*files_, *tensor, spec.shape);
    }
    if (tensor == nullptr) fail("{} lacks the tensor {}", holder.path().string(), spec.name);
    if (!fits(spec, tensor->shape)) {
      fail("in {}, the tensor {} has the shape {}, but the metadata calls for {}", tensor->file->path().string(),
           spec.name, tensor->shape, spec.shape);
    }
    return {&nowhere, tensor->format()};
  }

  std::vector<float> read(const TensorSpec& spec) override {
    get(spec);
    std::vector<float> ones(spec.shape.front(), 1);
    return ones;
  }

  void ignore(const std::string& name) override { known_.insert(name); }
  [[nodiscard]] bool knows(const std::string& name) const { return known_.contains(name); }

  Survey run(const gguf::Metadata& metadata, Limits limits, const std::optional<HeadChoice>& head) {
    Model model = build_model(Keys(metadata), *this, limits,
                              {&nowhere, &nowhere, &nowhere, limits.rows, &nowhere, &nowhere}, head);
    return {std::move(tensors_), std::move(model)};
  }

 private:
  const Files* files_;
  std::vector<TensorSpec> tensors_;
  std::set<std::string> known_;
};

/// A self-contained sidecar's copies of the model's tensors are not loaded, but they show what it was made for.
void check_sidecar(const Files& files, const Surveyor& surveyor) {
  const gguf::ModelFile& sidecar = *files.sidecar();
  for (const gguf::TensorInfo& tensor : sidecar.tensors()) {
    if (&files.holder_of(tensor.name) == &sidecar) {
      if (!surveyor.knows(tensor.name)) refuse_sidecar(files, fmt::format("the tensor {} is unknown", tensor.name));
    } else if (const gguf::TensorInfo* original = files.model().find(tensor.name)) {
      require_in_sidecar(files, tensor, original->shape);
    }
  }
  const Keys own(sidecar.metadata());
  const Keys model(files.model().metadata());
  if (own.architecture() != model.architecture()) {
    refuse_sidecar(files, fmt::format("its architecture is {}, not {}", own.architecture(), model.architecture()));
  }
  if (sidecar.metadata().contains("tokenizer.ggml.tokens") && own.vocabulary() != model.vocabulary()) {
    refuse_sidecar(files, fmt::format("it has {} tokens, not {}", own.vocabulary(), model.vocabulary()));
  }
}

}  // namespace

std::vector<TensorSpec> list_tensors(const gguf::Metadata& metadata) {
  const auto head = has_draft_head(metadata) ? std::optional(HeadChoice{metadata}) : std::nullopt;
  return Surveyor(nullptr).run(metadata, {1, ops::kMaxStepRows}, head).tensors;
}

Survey survey(const Files& files, Limits limits) {
  const gguf::ModelFile& file = files.model();
  Surveyor surveyor(&files);
  Survey found = surveyor.run(file.metadata(), limits, files.head());
  if (files.head() && !found.model.draft) {
    fail("Headway has no MTP drafting for the architecture of {}, {}", file.path().string(),
         Keys(file.metadata()).architecture());
  }
  if (files.sidecar() != nullptr) check_sidecar(files, surveyor);

  // A tensor that we would skip, such as a bias, would change the answers without a sign.
  const int layers_in_use = found.model.layers + (files.head() && files.sidecar() == nullptr ? 1 : 0);
  for (const gguf::TensorInfo& tensor : file.tensors()) {
    if (!surveyor.knows(tensor.name) && layer_of(tensor.name) < layers_in_use) {
      fail("Headway cannot run this model: it does not know what to do with the tensor {}", tensor.name);
    }
  }
  return found;
}

void check_draft_head(const gguf::ModelFile& model, const std::optional<std::filesystem::path>& sidecar) {
  survey(Files(model, sidecar), {1, ops::kMaxStepRows});
}

}  // namespace headway::models
