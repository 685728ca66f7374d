#include "models/survey.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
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

/// Notes each tensor that is asked for and, if there is a file, checks it.
class Surveyor final : public TensorSource {
 public:
  explicit Surveyor(const gguf::ModelFile* file) : file_(file) {}

  [[nodiscard]] bool has(const std::string& name, bool usual) const override {
    return file_ == nullptr ? usual : file_->find(name) != nullptr;
  }

  Stored get(const TensorSpec& spec) override {
    tensors_.push_back(spec);
    known_.insert(spec.name);
    if (file_ == nullptr) return {&nowhere, quant::Format::f32};
    const gguf::TensorInfo* tensor = file_->find(spec.name);
    if (tensor == nullptr) fail("{} lacks the tensor {}", file_->path().string(), spec.name);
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

  Survey run(const gguf::Metadata& metadata, Limits limits) {
    Model model = build_model(Keys(metadata), *this, limits, {&nowhere, &nowhere, &nowhere, limits.rows});
    return {std::move(tensors_), std::move(model)};
  }

 private:
  const gguf::ModelFile* file_;
  std::vector<TensorSpec> tensors_;
  std::set<std::string> known_;
};

bool belongs_to_draft_head(std::string_view name, int layers) {
  constexpr std::string_view kPrefix = "blk.";
  int layer = 0;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer >= layers;
}

}  // namespace

std::vector<TensorSpec> list_tensors(const gguf::Metadata& metadata) {
  return Surveyor(nullptr).run(metadata, {1, ops::kMaxStepRows}).tensors;
}

Survey survey(const gguf::ModelFile& file, Limits limits) {
  Surveyor surveyor(&file);
  Survey found = surveyor.run(file.metadata(), limits);

  // A tensor that we would skip, such as a bias, would change the answers without a sign.
  for (const gguf::TensorInfo& tensor : file.tensors()) {
    if (!surveyor.knows(tensor.name) && !belongs_to_draft_head(tensor.name, found.model.layers)) {
      fail("Headway cannot run this model: it does not know what to do with the tensor {}", tensor.name);
    }
  }
  return found;
}

}  // namespace headway::models
