#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "engine/guide.h"

namespace headway::engine {

/// A running request's guide. Its stream shares it with the steps in flight, which may outlast the request.
class Guidance {
 public:
  explicit Guidance(MakeGuide make_guide) : make_guide_(std::move(make_guide)) {}

  /// Writes the mask for the token after `newest`, or for the first. Once the guide has failed it allows every token,
  /// so that the step goes on for the other requests.
  void write_mask(std::optional<Token> newest, TokenMask mask);

  /// Throws if the guide failed to give the mask for generated token `index`, whose step has ended.
  void check(int index) const;

  /// The mask written last. It may be read from the end of its step until another step is queued.
  [[nodiscard]] TokenMask newest_mask() const { return newest_mask_; }

 private:
  struct Failure {
    int index;
    std::string cause;
  };

  MakeGuide make_guide_;
  std::unique_ptr<Guide> guide_;
  TokenMask newest_mask_;
  int written_ = 0;

  mutable std::mutex mutex_;
  std::optional<Failure> failure_;
};

}  // namespace headway::engine
