#include "codegen/prelude.h"

#include <algorithm>

#include "codegen/names.h"
#include "support/text.h"

namespace tilewright::codegen {

Prelude::Prelude(const std::vector<std::string_view>& sources) {
  for (const std::string_view source : sources) {
    for (size_t at = source.find_first_not_of('\n'); at < source.size();) {
      const size_t end = std::min(source.find("\n\n", at), source.find_last_not_of('\n') + 1);
      add(source.substr(at, end - at));
      at = source.find_first_not_of('\n', end);
    }
  }
}

void Prelude::add(std::string_view text) {
  Paragraph paragraph{text};
  bool has_code = false;
  bool defines = false;
  for_each_identifier(text, [&](std::string_view word) {
    has_code = true;
    if (!word.starts_with(helper_prefix)) return;
    const auto [definition, is_new] = definitions_.try_emplace(word, paragraphs_.size());
    defines |= is_new;
    if (definition->second < paragraphs_.size()) paragraph.needs.push_back(definition->second);
  });
  paragraph.always = has_code && !defines;
  paragraphs_.push_back(std::move(paragraph));
}

std::string Prelude::needed_by(std::string_view code) const {
  std::vector<bool> needed(paragraphs_.size());
  for_each_identifier(code, [&](std::string_view word) {
    if (const auto found = definitions_.find(word); found != definitions_.end()) needed[found->second] = true;
  });
  std::string text;
  for (size_t index = paragraphs_.size(); index-- > 0;) {
    const Paragraph& paragraph = paragraphs_[index];
    if (!needed[index] && !paragraph.always) continue;
    for (const size_t earlier : paragraph.needs) needed[earlier] = true;
    text.insert(0, concat(paragraph.text, "\n\n"));
  }
  return text;
}

}  // namespace tilewright::codegen
