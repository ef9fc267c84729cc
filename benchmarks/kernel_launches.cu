// Prints the launches that each op would make in float32, with no GPU. kernel_table.py runs it.
//
// Arguments: episodes, classes, points in each, queries, width. Each line has a kernel's
// address, its blocks, its threads and its shared bytes.
#include <cstdio>
#include <cstdlib>

#include "cuda/kernels.cuh"

namespace wfsl::cuda {
namespace {

struct PrintingLauncher {
  char* workspace(size_t) const { return nullptr; }

  template <class Kernel, class... Arguments>
  void run(Kernel kernel, Index tasks, int threads, size_t shared_bytes,
           const Arguments&...) const {
    std::printf("%p %ld %d %zu\n", reinterpret_cast<void*>(kernel), long{tasks}, threads,
                shared_bytes);
  }
};

template <class Problem>
void print(const Problem& problem) {
  PrintingLauncher launcher;
  launch(launcher, problem);
}

// The launches follow from the sizes alone.
Batch rows_of(Index rows, Index width) { return {{"", DType::kFloat32, rows, width}}; }

void print_every_op(Index episodes, Index classes, Index points, Index queries, Index width) {
  const Support support{rows_of(points, width), classes, 0, classes * points};
  const Queries asked{episodes, rows_of(queries, width), rows_of(classes, width)};
  const Batch radii = rows_of(classes, 1);
  const Metric squared = Metric::kSquaredEuclidean;
  print(PrototypesProblem<float>{episodes, support});
  print(RadiiProblem<float>{{episodes, support}});
  if (queries == 0) return;
  print(DistancesProblem<float>{asked, squared});
  print(DistancesBackwardProblem<float>{asked, squared});
  print(LogProbabilitiesProblem<float>{asked});
  print(BoundProblem<float>{asked, support});
  print(BallBoundProblem<float>{asked, radii});
  print(RadiiBackwardProblem<float>{episodes, support});
  print(BoundBackwardProblem<float>{{asked, support}});
  print(BallBoundBackwardProblem<float>{{asked, radii}});
  print(PaperBoundProblem<float>{asked, radii, {}, -1, double(width), true});
  print(StabilityProblem<float>{{asked, support}, true, 126});
  if (episodes == 1) return;
  const Queries sets{episodes, rows_of(queries / classes, width), rows_of(points, width)};
  print(WassersteinProblem<float>{{sets, Metric::kManhattan, 1}});
  print(EpisodesProblem<float>{support, 0, episodes, classes, points, queries / classes});
}

}  // namespace
}  // namespace wfsl::cuda

int main(int, char** arguments) {
  const auto size = [&](int position) { return std::atol(arguments[position]); };
  wfsl::cuda::print_every_op(size(1), size(2), size(3), size(4), size(5));
}
