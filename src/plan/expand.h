#pragma once

#include <vector>

#include "plan/feasibility.h"

namespace wheelmill {

// One product of axes: the matrix's own, or an [[include]]'s.
struct Block {
  std::map<Axis, std::string> places;
  std::vector<Cell> cells;
};

// Every combination that the matrix asks for, once each, whether or not it can exist.
std::vector<Block> expand(const Matrix& matrix, const PlanFacts& facts);

}  // namespace wheelmill
