#include "support/visible.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "ir/diagnostics.h"

namespace braze {
namespace {

TEST(Visible, LeavesTextAlone) {
  for (const char* text : {"", "a\\n 'b'", "größe 张量 🔥", "שלום"}) EXPECT_EQ(visible(text), text);
}

TEST(Visible, SpellsOutControlsAndWhatIsNotUtf8) {
  const std::pair<std::string, std::string> cases[] = {
      {std::string("\0\t\n\r\x1b\x7f", 6), R"(\0\x09\x0a\x0d\x1b\x7f)"},
      {"\xc2\x9b", "\\u009b"},
      {"\xe2\x80\xae\xe2\x80\xac", "\\u202e\\u202c"},
      {"\xe2\x81\xa7\xe2\x81\xa9", "\\u2067\\u2069"},
      {"\x9b", R"(\x9b)"},
      {"caf\xe9", R"(caf\xe9)"},
      {"\xc0\x9b", R"(\xc0\x9b)"},
      {"\xe0\x80\x9b", R"(\xe0\x80\x9b)"},
      {"\xed\xa0\x80", R"(\xed\xa0\x80)"},
      {"\xe2\x1b[", R"(\xe2\x1b[)"},
  };
  for (const auto& [text, shown] : cases) {
    EXPECT_EQ(visible(text), shown);
    EXPECT_EQ(visible(shown), shown);
  }
}

TEST(Visible, IsHowARefusalQuotesAName) {
  EXPECT_THAT([] { refuse("input '{}'", "a\x1b\n"); },
              ::testing::ThrowsMessage<Error>(::testing::StrEq(R"(input 'a\x1b\x0a')")));
}

}  // namespace
}  // namespace braze
