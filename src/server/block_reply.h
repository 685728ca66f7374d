#pragma once

#include <string>
#include <utility>
#include <vector>

#include "server/dialect.h"

namespace headway::server {

/// A reply whose stream opens a block for each part of the answer, and closes it before the next.
class BlockReply : public Reply {
 public:
  void stream(const chat::Delta& delta, std::string& out) final {
    begin_once(out);
    for (const chat::Part& piece : delta.parts) {
      if (parts().empty() || !piece.continues(parts().back())) {
        close_last(out);
        open_block(parts().size(), piece, out);
      }
      so_far_.add(piece);
      if (!piece.text.empty()) extend_block(parts().size() - 1, piece, out);
    }
  }

  void stream(const chat::Finish& finish, std::string& out) final {
    begin_once(out);
    is_cut_short_ = finish.cut_short();
    close_last(out);
    end(finish, out);
  }

 protected:
  /// Sent with the first token, or with the first sign of life if that comes sooner.
  virtual void begin(std::string& out) = 0;
  virtual void open_block(size_t index, const chat::Part& first_piece, std::string& out) = 0;
  virtual void extend_block(size_t index, const chat::Part& piece, std::string& out) = 0;
  virtual void close_block(size_t index, const chat::Part& whole, bool is_cut_short, std::string& out) = 0;
  virtual void end(const chat::Finish& finish, std::string& out) = 0;

  void begin_once(std::string& out) {
    if (!std::exchange(has_begun_, true)) begin(out);
  }

  [[nodiscard]] const std::vector<chat::Part>& parts() const { return so_far_.parts; }

 private:
  void close_last(std::string& out) {
    if (!parts().empty()) close_block(parts().size() - 1, parts().back(), is_cut_short_, out);
  }

  chat::Delta so_far_;
  bool has_begun_ = false;
  bool is_cut_short_ = false;
};

}  // namespace headway::server
