#pragma once

#include <filesystem>
#include <functional>

#include "hub/client.h"

namespace headway::hub {

/// Reads the file from an offset on, as Client::read does.
using Source = std::function<void(std::uint64_t offset, const Client::Receiver& receive)>;

/// Where the bytes of `blob` are kept until they have been verified.
std::filesystem::path partial_path(const std::filesystem::path& blob);

/// Completes what an earlier download left, checks it against `file`, and names it `blob`. The caller holds the blob's
/// lock. `progress` hears how many of the bytes are in.
void download(const RemoteFile& file, const Source& source, const std::filesystem::path& blob,
              const std::function<void(std::uint64_t)>& progress);

}  // namespace headway::hub
