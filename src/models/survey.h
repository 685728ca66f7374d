#pragma once

#include <vector>

#include "gguf/model_file.h"
#include "models/model.h"

namespace headway::models {

/// What a model needs, learnt from the file's headers alone.
struct Survey {
  std::vector<TensorSpec> tensors;
  Model model;  // has the real shapes and sizes, but its addresses lead nowhere
};

/// Fails, naming the key or tensor, unless we can run the file as its makers meant it.
Survey survey(const gguf::ModelFile& file, Limits limits);

}  // namespace headway::models
