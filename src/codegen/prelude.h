// A library of helpers, of which a generated file gets only those that it uses.
//
// The source is ordinary C++, in paragraphs that blank lines separate. A paragraph defines each name that starts with
// `helper_prefix` and that no earlier paragraph mentions, so overloads must share one. A paragraph that defines none
// is always kept, unless it is only a comment.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tilewright::codegen {

class Prelude {
 public:
  // The sources, in order. They must outlive the prelude.
  explicit Prelude(const std::vector<std::string_view>& sources);

  // The paragraphs that `code` needs, directly or not, each followed by a blank line.
  std::string needed_by(std::string_view code) const;

 private:
  struct Paragraph {
    std::string_view text;
    std::vector<size_t> needs;  // earlier paragraphs
    bool always = false;
  };
  void add(std::string_view text);

  std::vector<Paragraph> paragraphs_;
  std::unordered_map<std::string_view, size_t> definitions_;
};

}  // namespace tilewright::codegen
