// Serves requests of varying size. Once the workspace has seen the largest, it stops allocating.
// Given a file name, it also draws the workspace's memory there.

#include <iostream>

#include <nd/nd.hpp>

namespace {

nd::NDArray answer(const nd::NDArray& x, const nd::NDArray& w1, const nd::NDArray& w2) {
    nd::WorkspaceScope scope{"request"};  // every array below lives in this workspace
    nd::NDArray hidden = nd::relu(nd::matmul(x, w1));
    return nd::softmax(nd::matmul(hidden, w2), -1).detach();  // the result moves to the heap
}

}  // namespace

int main(int argc, char** argv) {
    nd::Generator random{1};
    const nd::NDArray w1 = random.normal({64, 256}, 0, 0.1);
    const nd::NDArray w2 = random.normal({256, 10}, 0, 0.1);

    nd::Workspace& workspace = nd::getWorkspaceManager().getWorkspaceForCurrentThread("request");
    nd::MemoryReport report{workspace};

    const auto serve = [&](int requests) {
        for (int i = 0; i < requests; ++i) {
            answer(random.normal({1 + i * 7 % 32, 64}), w1, w2);
        }
        return workspace.stats().systemAllocations;
    };
    const auto afterWarmUp = serve(200);
    const auto afterMore = serve(1000);

    nd::assertNoWorkspacesOpen("after serving");
    nd::getWorkspaceManager().printAllocationStatisticsForCurrentThread();
    std::cout << afterMore - afterWarmUp << " system allocations in the last 1000 requests\n";
    if (argc > 1) {
        report.save(argv[1]);
    }
    return afterMore == afterWarmUp ? 0 : 1;
}
