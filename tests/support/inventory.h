#pragma once

#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace headway::support {

inline std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

/// The rows of a listing of a published model, without its comments and heading. Empty if the listing is not at hand.
inline std::vector<std::vector<std::string>> read_inventory(const std::string& name) {
  std::vector<std::vector<std::string>> rows;
  std::ifstream file("../shared/models/inventories/" + name);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with('#')) rows.push_back(split(line, '\t'));
  }
  if (!rows.empty()) rows.erase(rows.begin());
  return rows;
}

}  // namespace headway::support
