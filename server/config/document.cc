#include "server/config/document.h"

#include <absl/strings/ascii.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include "core/text.h"
#include "core/units.h"
#include "server/config/source_text.h"

namespace laneway::config {
namespace {

constexpr std::size_t kMaxExpandedBytes = 4 << 20;
constexpr std::size_t kMaxDepth = 32;

// Builds the tree from the parser's events, since YAML::Node keeps duplicate keys, knows no merges
// and lets an alias contain itself.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::filesystem::path file, std::string_view text)
      : file_(std::move(file)), text_(text) {}

  [[nodiscard]] const Node::Child& root() const { return root_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    if (!std::exchange(started_, true)) return;
    const int line = mark.line + 1;
    Fail(line,
         LineOf(text_, line).starts_with("---")
             ? "a second YAML document starts here; a configuration is one document"
             : "this lies outside the settings before it; check their indentation and brackets");
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Finish({}, mark.line + 1, anchor, 0);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    CheckTag(tag, mark.line + 1);
    // Paths and options reach handlers as C strings.
    if (text.find('\0') != std::string::npos) Fail(mark.line + 1, "contains a NUL character");
    Finish({.kind = Node::Kind::kScalar, .text = text}, mark.line + 1, anchor, text.size());
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) Fail(mark.line + 1, "an alias cannot be inside its own anchor");
    Attach(found->second, mark.line + 1);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    CheckTag(tag, mark.line + 1);
    Open(Node::Kind::kList, mark.line + 1, anchor);
  }
  void OnSequenceEnd() override { Close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    CheckTag(tag, mark.line + 1);
    Open(Node::Kind::kMap, mark.line + 1, anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  struct Finished {
    std::shared_ptr<const Node> node;
    std::size_t bytes = 0;  // About what it would take to write out with no aliases.
  };

  // A list or map whose end has not been read.
  struct Unfinished {
    Node node;
    int line = 0;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::size_t bytes = 0;
    bool wants_value = false;  // The last child has only its key.
    std::size_t anchors_at_key = 0;
    std::map<std::string, int> key_lines;
    std::vector<std::shared_ptr<const Node>> merged;
  };

  [[noreturn]] void Fail(int line, std::string_view cause) const {
    std::string path;
    for (const Unfinished& parent : open_) {
      if (parent.node.kind == Node::Kind::kList) {
        path = ItemPath(path, parent.node.children.size());
      } else if (parent.wants_value) {
        path = KeyPath(path, parent.node.children.back().key);
      }
    }
    throw Error(Where(file_, line, path), cause);
  }

  // Other tools act on `!include` or `!env`. To ignore one would be to take its argument for the
  // value.
  void CheckTag(const std::string& tag, int line) const {
    if (tag.size() > 1 && tag.starts_with('!')) {
      Fail(line,
           Cat("the tag ", Quote(tag),
               " means nothing here; write the value itself, in quotes if it begins with '!'"));
    }
  }

  void Open(Node::Kind kind, int line, YAML::anchor_t anchor) {
    if (open_.size() == kMaxDepth) Fail(line, Cat("is nested over the limit of ", kMaxDepth));
    open_.push_back({.node = {.kind = kind}, .line = line, .anchor = anchor});
  }

  void Close() {
    Unfinished last = std::move(open_.back());
    open_.pop_back();
    // A map's own keys win over merged ones, and an earlier merged map over a later one.
    for (const auto& source : last.merged) {
      for (const Node::Child& child : source->children) {
        if (last.key_lines.emplace(child.key, child.line).second) {
          last.node.children.push_back(child);
        }
      }
    }
    Finish(std::move(last.node), last.line, last.anchor, last.bytes);
  }

  void Finish(Node node, int line, YAML::anchor_t anchor, std::size_t content_bytes) {
    const Finished finished{std::make_shared<const Node>(std::move(node)), content_bytes + 1};
    if (anchor != YAML::NullAnchor) anchors_[anchor] = finished;
    Attach(finished, line);
  }

  void Attach(const Finished& child, int line) {
    if (open_.empty()) {
      root_ = {.line = line, .node = child.node};
      return;
    }
    Unfinished& parent = open_.back();
    parent.bytes += child.bytes;
    if (parent.bytes > kMaxExpandedBytes) {
      Fail(line, Cat("aliases expand the file over the limit of ", FormatBytes(kMaxExpandedBytes)));
    }
    if (parent.node.kind == Node::Kind::kList) {
      parent.node.children.push_back({.line = line, .node = child.node});
    } else if (parent.wants_value) {
      AttachValue(parent, child.node);
    } else {
      AttachKey(parent, *child.node, line);
    }
  }

  void AttachKey(Unfinished& map, const Node& key, int line) {
    if (key.kind != Node::Kind::kScalar) {
      Fail(line, "expected a key, but found a list or a map; is a bracket left open?");
    }
    map.node.children.push_back({.key = key.text, .line = line});
    map.wants_value = true;
    map.anchors_at_key = anchors_.size();
    const auto [first, added] = map.key_lines.emplace(key.text, line);
    if (!added) Fail(line, Cat("duplicate key, first given on line ", first->second));
  }

  void AttachValue(Unfinished& map, const std::shared_ptr<const Node>& value) {
    Node::Child& entry = map.node.children.back();
    entry.node = value;
    if (entry.key == "<<") {
      for (const Node::Child& source :
           value->kind == Node::Kind::kList ? value->children : std::vector{entry}) {
        if (source.node->kind != Node::Kind::kMap) Fail(entry.line, "only a map can be merged");
        map.merged.push_back(source.node);
      }
      map.node.children.pop_back();
    } else if (open_.size() == 1 && entry.key.starts_with("x-") &&
               anchors_.size() > map.anchors_at_key) {
      map.node.children.pop_back();  // It is there to hold anchors, as in a Compose file.
    }
    map.wants_value = false;
  }

  std::filesystem::path file_;
  std::string_view text_;
  bool started_ = false;
  Node::Child root_{.line = 1, .node = std::make_shared<const Node>()};
  std::vector<Unfinished> open_;
  std::map<YAML::anchor_t, Finished> anchors_;
};

[[noreturn]] void FailSyntax(const std::filesystem::path& file, std::string_view text,
                             const YAML::Exception& error) {
  const int line = std::max(error.mark.line + 1, 1);
  const std::optional<Slip> slip =
      error.msg == YAML::ErrorMsg::EOF_IN_SCALAR ? FindOpenQuote(text) : FindSlip(text, line);
  if (slip) {
    throw Error(Where(file, slip->line, ""),
                Cat("not valid YAML: ", slip->cause, ": ", Quote(LineOf(text, slip->line))));
  }
  throw Error(Where(file, line, ""),
              Cat("not valid YAML: ", OneLine(error.msg), " at ", Quote(LineOf(text, line)),
                  "; check the indentation, brackets and quotes up to here"));
}

}  // namespace

Error::Error(std::string_view where, std::string_view cause)
    : std::runtime_error(Cat(where, ": ", cause)) {}

Node::Child ReadDocument(const std::filesystem::path& file) {
  const std::string text = ReadSourceText(file);
  std::istringstream in(text);
  TreeBuilder builder(file, text);
  try {
    YAML::Parser parser(in);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    FailSyntax(file, text, error);
  }
  return builder.root();
}

std::string Where(const std::filesystem::path& file, int line, std::string_view path) {
  return Cat(OneLine(file.native()), ':', line, path.empty() ? "" : ": ", path);
}

std::string ItemPath(std::string_view parent, std::size_t index) {
  return Cat(parent, '[', index, ']');
}

std::string KeyPath(std::string_view parent, std::string_view key) {
  return Cat(parent, parent.empty() ? "" : ".", IsName(key) ? std::string(key) : Quote(key));
}

bool IsName(std::string_view text) {
  return !text.empty() && text.size() <= 64 && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '-' || c == '.';
  });
}

}  // namespace laneway::config
