#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "train/rank_plugin.hpp"

namespace {

// A copy of the world, so that nd's messages cannot meet the program's own.
MPI_Comm ranks = MPI_COMM_NULL;

const char* reasonFor(int code) {
    static std::array<char, MPI_MAX_ERROR_STRING> text;
    int length = 0;
    if (code == MPI_SUCCESS) {
        return nullptr;
    }
    MPI_Error_string(code, text.data(), &length);
    return text.data();
}

// After a failure, finalizing would wait for ranks that are waiting for this one.
void leave(int status, void* /*argument*/) {
    int finished = 0;
    MPI_Finalized(&finished);
    if (finished == 0) {
        status == 0 ? MPI_Finalize() : MPI_Abort(MPI_COMM_WORLD, status);
    }
}

const char* start(int* rank, int* worldSize) {
    int started = 0;
    MPI_Initialized(&started);
    if (started == 0) {
        int provided = 0;
        if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS) {
            return "MPI could not be started";
        }
        on_exit(leave, nullptr);
    }
    if (const char* const reason = reasonFor(MPI_Comm_dup(MPI_COMM_WORLD, &ranks))) {
        return reason;
    }
    MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
    MPI_Comm_rank(ranks, rank);
    MPI_Comm_size(ranks, worldSize);
    return nullptr;
}

template <class T>
const char* sum(T* elements, std::int64_t count) {
    int code = MPI_SUCCESS;
    for (std::int64_t done = 0; done < count && code == MPI_SUCCESS; done += INT_MAX) {
        code = MPI_Allreduce(MPI_IN_PLACE, elements + done,
                             static_cast<int>(std::min<std::int64_t>(count - done, INT_MAX)),
                             sizeof(T) == sizeof(float) ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, ranks);
    }
    return reasonFor(code);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const nd::detail::RankPlugin ndRankPlugin1{
    start, sum<float>, sum<double>};
