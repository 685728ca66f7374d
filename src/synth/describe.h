#pragma once

#include "gguf/metadata.h"
#include "synth/presets.h"

namespace headway::synth {

inline constexpr int kPleLayer = 1;

/// The metadata of a preset's file, with the keys and types that published files have.
gguf::Metadata describe(const Preset& preset);

}  // namespace headway::synth
