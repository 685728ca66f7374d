#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bench/results.h"

namespace headway::bench {

/// The report in words, before it is laid out as text or as a page.
struct Summary {
  struct Table {
    static constexpr size_t kLabelColumns = 2;  // the others hold figures

    std::string title;
    std::vector<std::vector<std::string>> rows;  // the headings first
  };

  std::string title;
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<Table> tables;
  std::vector<std::string> notes;
};

Summary summarise(const Results& results);

inline constexpr std::string_view kStandInNote = "These are stand-in figures: the model has made-up weights.";

/// `title`, marked if the figures under it come from a stand-in.
std::string labelled(const std::string& title, bool stand_in);

}  // namespace headway::bench
