#pragma once

#include <string>
#include <vector>

#include "frontend/importers/onnx/proto.h"

namespace braze::onnx {

/// The node's name or, as many have none, its first output's.
std::string_view name_of(const NodeProto& node);
/// The node's name for a message, as "MatMul 'attn.qk'".
std::string describe(const NodeProto& node);

/// The nodes, each after those that it reads from and otherwise in the file's order. The
/// specification asks for such an order, but graph editing tools do not always keep it.
///
/// Throws for a cycle, and for a value that is defined twice. One that is never defined is left to
/// the graphs around this one.
std::vector<const NodeProto*> dependency_order(const GraphProto& graph);

}  // namespace braze::onnx
