// Every distinct redraw of a class, listed once for all classes of its size and shots.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "core/redraws.h"

namespace wfsl::cpu {

struct RedrawList {
  std::vector<uint32_t> picks;  // [count, k]
  std::vector<double> chances;  // [count]
};

class RedrawLists {
 public:
  // The list stays where it is for as long as this object lives.
  RedrawList& of(Index points, Index shots, Index count) {
    RedrawList& list = lists_[{points, shots}];
    for (Index rank = Index(list.chances.size()); rank < count; ++rank) {
      ListedRedraw redraw(points, shots, count, rank);
      list.chances.push_back(chance_of(redraw, points, shots));
      for (Index shot = 0; shot < shots; ++shot) list.picks.push_back(redraw.next());
    }
    return list;
  }

 private:
  std::map<std::pair<Index, Index>, RedrawList> lists_;
};

}  // namespace wfsl::cpu
