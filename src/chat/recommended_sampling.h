#pragma once

#include "chat/sampling.h"

namespace headway::gguf {
class Metadata;
}

namespace headway::chat {

/// The file's `general.sampling.*` keys. One that we cannot honour is no reason to refuse the model: it gets a warning.
SamplingChoice recommended_sampling(const gguf::Metadata& metadata);

}  // namespace headway::chat
